"""Coded servers, from `trunkline init` to rolling back."""

import asyncio
import json

from tests.support.mcp_client import ERAS, MODERN

from .hosting import package_entries, shell, value, zipped

OLD_SDK_SERVER = """
from importlib.metadata import version
from mcp.server.fastmcp import FastMCP

server = FastMCP("math")

@server.tool()
def sdk() -> str:
    return version("mcp")

server.run()
"""


async def test_a_new_project_is_packed_published_and_called(folder, tmp_path):
    project = tmp_path / "My Adder"
    folder.cli("init", project)
    packed = folder.cli("pack", project).stdout.strip()
    assert packed.endswith("my-adder.0.1.0.nupkg")
    assert folder.cli("publish", packed, "--server", "adder").stdout.split()[-1] == folder.url("adder")
    for version in ERAS:
        async with folder.client("adder", version, timeout=200) as client:
            assert (await client.call("add", {"a": 2, "b": 3})).text == "5.0"


async def test_a_package_laid_out_by_uipath_pack_runs_on_the_old_sdk(folder):
    servers = {name: {"transport": "stdio", "command": "python", "args": [f"{name}.py"]} for name in ("other", "math1")}
    project = '[project]\nname = "math"\nversion = "0.0.1"\nrequires-python = ">=3.11"\ndependencies = ["mcp==1.30.0"]'
    empty = {"type": "object", "properties": {}}
    entry = {"filePath": "math1", "uniqueId": "1", "type": "mcpserver", "input": empty, "output": empty}
    entries = {
        "math.nuspec": '\ufeff<?xml version="1.0" encoding="utf-8"?>\n'
        '<package xmlns="http://schemas.microsoft.com/packaging/2013/05/nuspec.xsd">'
        "<metadata><id>math</id><version>0.0.1</version></metadata></package>",
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": "<Relationships/>",
        "./package/services/metadata/core-properties/1.psmdcp": "<coreProperties/>",
        "content/operate.json": json.dumps({"main": "math1", "contentType": "mcpserver", "targetRuntime": "python"}),
        "content/entry-points.json": json.dumps({"entryPoints": [entry]}),
        "content/mcp.json": json.dumps({"servers": servers}),
        "content/pyproject.toml": project,
        "content/math1.py": OLD_SDK_SERVER,
    }
    assert folder.upload(zipped(entries)).status_code == 201
    folder.apply(processes={"math": {"package": "math"}}, servers={"math": {"type": "coded", "process": "math"}})
    for version in ERAS:
        async with folder.client("math", version, timeout=200) as client:
            assert (await client.call("sdk")).text == "1.30.0"


def test_a_published_version_never_changes(folder):
    data = zipped(package_entries(folder.scripted_files()))
    assert [folder.upload(data).status_code for _ in range(2)] == [201, 201]
    refused = folder.upload(zipped(package_entries(folder.scripted_files("--chatter"), name="APP")))
    assert (refused.status_code, "Raise the version" in refused.text) == (409, True)


async def test_a_process_rolls_forward_and_back_while_open_sessions_keep_their_version(folder):
    async def running(version=ERAS[0]):
        async with folder.client("app", version) as client:
            return (await shell(client, "cat version"))[1]

    folder.coded("app", folder.scripted_files() | {"version": "one"})
    async with folder.client("app") as old:
        assert await running(MODERN) == "one"
        folder.publish(folder.scripted_files() | {"version": "two"}, version="2.0.0")
        assert [await running(version) for version in ERAS] == ["two", "two"]
        assert await shell(old, "cat version") == (0, "one")
    folder.cli("packages", "use", "app", "1.0.0")
    assert [await running(version) for version in ERAS] == ["one", "one"]
    assert folder.api.delete(f"{folder.path}/packages/app/1.0.0").status_code == 409
    assert folder.api.delete(f"{folder.path}/packages/app/2.0.0").status_code == 204


BUILD_BACKEND = """
import os, zipfile

def build_editable(directory, *_, **__):
    with open("built", "a") as note:
        print(os.getuid(), os.path.exists("DATA_FOLDER"), file=note)
    with zipfile.ZipFile(f"{directory}/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""


async def test_a_version_is_installed_once_and_inside_the_sandbox(folder, up):
    project = '[project]\nname = "app"\nversion = "1"\n'
    project += '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": project, "backend.py": BUILD_BACKEND.replace("DATA_FOLDER", str(up.data_dir))}
    folder.coded("app", folder.scripted_files() | files)

    async def builds():
        async with folder.client("app") as client:
            return (await shell(client, "cat built"))[1]

    [built] = {*await asyncio.gather(builds(), builds(), builds()), await builds()}
    user, saw_data_folder = built.split()
    assert (user != "0", saw_data_folder) == (True, "False")


async def test_a_processs_variables_override_those_of_the_package(folder):
    folder.coded("app", folder.scripted_files(env={"A": "package", "B": "package"}), env={"B": "process"})
    async with folder.client("app") as client:
        env = await value(client, "env")
    assert (env["A"], env["B"]) == ("package", "process")
