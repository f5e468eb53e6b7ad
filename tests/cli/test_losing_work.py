"""Commands neither drop what they were given nor destroy what was there."""

import json
import resource
import stat
import subprocess

import pytest
import typer
from typer.testing import CliRunner

from testbed.process import clean_environment
from tests.support.folder import Folder
from trunkline_cli.main import build_app

DEVELOPER = "Automation Developer"


def single_valued_options(command, words=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from single_valued_options(inner, (*words, name))
    for option in command.params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            yield words, option.opts


def test_no_command_drops_an_option_that_is_given_twice():
    app = build_app()
    options = list(single_valued_options(typer.main.get_command(app)))
    assert {("revoke",), ("keys", "rotate")} <= {words for words, _ in options}
    for words, names in options:  # --help keeps the command from running, should the check fail
        result = CliRunner().invoke(app, [*words, names[0], "1", names[-1], "2", "--help"], env={"COLUMNS": "200"})
        assert (result.exit_code, "takes one value" in result.output) == (2, True), (words, names)


def test_revoking_two_users_at_once_is_refused_and_not_half_done(up):
    done = up.cli("revoke", "--user", "ann", "--user=bob", check=False)
    assert (done.returncode, "--user takes one value, but is given 2 times" in done.stderr) == (2, True)


def import_again(folder, tmp_path, **entries):
    (file := tmp_path / "mcp.json").write_text(json.dumps({"servers": entries}))
    done = folder.cli("import", file, "--replace", check=False)
    stored = folder.deployment.api.get(f"/orgs/acme/tenants/{folder.tenant}/servers").json()["items"]
    return done, {item["name"]: item["spec"] for item in stored}


def test_import_replace_keeps_what_an_mcp_json_cannot_say(up, tmp_path):
    controls = {"rules": [{"tools": ["drop"], "effect": "deny"}], "pinTools": True, "description": "Ours"}
    controls |= {"job": {"maxConcurrent": 2}, "disabled": True}
    old = {"type": "command", "command": "npx", "args": ["old"], "env": {"OLD": "1"}}
    folder = Folder(up, DEVELOPER, servers={"files": old | controls})
    _, servers = import_again(folder, tmp_path, files={"command": "uvx"}, new={"command": "npx"})
    assert servers == {
        "files": {"type": "command", "command": "uvx", **controls},
        "new": {"type": "command", "command": "npx"},
    }


def test_import_replace_sends_no_connections_tokens_to_another_host(up, tmp_path):
    old = {"type": "remote", "url": "https://a.test/mcp", "connection": "crm"}
    folder = Folder(up, DEVELOPER, connections={"crm": {"mode": "perUser"}}, servers={"near": old, "far": old})
    done, servers = import_again(folder, tmp_path, near={"url": "https://a.test/v2"}, far={"url": "https://b.test/mcp"})
    assert "skipped far: it would send the tokens of the connection crm to another host" in done.stdout
    assert servers == {"near": old | {"url": "https://a.test/v2"}, "far": old}


def run_with_little_room(folder, cwd, *arguments):
    """No file can grow past 100 bytes, as on a disk that fills up."""
    up = folder.deployment
    return subprocess.run(
        [*up.program, *arguments],
        env=clean_environment() | up.cli_env(folder.app, folder.tenant) | {"PYTHONDONTWRITEBYTECODE": "1"},
        cwd=cwd,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("command", ["env", "pack", "init"])
def test_a_write_that_fails_leaves_every_file_as_it_was(up, tmp_path, command):
    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    (tmp_path / ".env").write_text("".join(f"KEY_{number}=precious\n" for number in range(50)))
    if command == "pack":
        up.cli("init", cwd=tmp_path)
        up.cli("pack", cwd=tmp_path)
    before = contents()
    done = run_with_little_room(Folder(up), tmp_path, command)
    assert (done.returncode, "File too large" in done.stderr) == (1, True), done.stderr
    after = contents()
    assert before.items() <= after.items()
    assert not [file for file in after.keys() - before.keys() if len(after[file]) == 100]  # none was cut short


def test_env_writes_through_a_link(up, tmp_path):
    (shared := tmp_path / "shared.env").write_text("MINE=1\n")
    (tmp_path / ".env").symlink_to(shared)
    Folder(up).cli("env", cwd=tmp_path)
    assert (tmp_path / ".env").is_symlink()
    assert shared.read_text().startswith("MINE=1\nUIPATH_URL=")
    assert stat.S_IMODE(shared.stat().st_mode) == 0o600
