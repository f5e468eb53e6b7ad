"""`uvx` servers from a company's own package index."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from testbed.deployment import Up

from .hosting import SCRIPTED, value, zipped

PASSWORD, LICENCE = "mirror-password-1", "licence-token-1"


def wheel(name):
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    return zipped({"scripted.py": SCRIPTED} | {f"{name}-1.dist-info/{file}": text for file, text in about.items()})


class Index(BaseHTTPRequestHandler):
    """Has every package, keeps its files at another origin, and forbids caching the one named `uncached`."""

    def do_GET(self):
        name = self.path.split("/")[2]
        folder = f"http://127.0.0.1:{self.server.files_port}/files/{name}"
        link = f'<a href="{folder}/{name}-1-py3-none-any.whl">{name}-1-py3-none-any.whl</a>'
        body = wheel(name) if self.path.endswith(".whl") else link.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        if name == "uncached":
            self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def up():
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as index, ThreadingHTTPServer(("127.0.0.1", 0), Index) as files:
        index.files_port = files.files_port = files.server_port
        for server in (index, files):
            threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"UV_DEFAULT_INDEX": f"http://ci:{PASSWORD}@127.0.0.1:{index.server_port}/simple"}
        with Up(env=env | {"TRUNKLINE_JOBS_PASS_ENV": "LICENCE_TOKEN", "LICENCE_TOKEN": LICENCE}) as deployment:
            yield deployment
        index.shutdown()
        files.shutdown()


async def variables_of(folder, *options, package="cached", **server):
    args = [*options, "--from", package, "python", "-m", "scripted", "--tag", folder.tag]
    folder.apply(servers={"app": {"type": "command", "command": "uvx", "args": args, **server}})
    async with folder.client("app") as client:
        return await value(client, "env")


async def test_a_server_with_no_network_starts_from_its_install_and_hides_the_operators_credentials(folder):
    seen = await variables_of(folder, job={"network": []})
    assert (seen["UV_DEFAULT_INDEX"].partition("@")[0], seen["LICENCE_TOKEN"]) == ("http://ci:********", "********")
    assert PASSWORD not in json.dumps(seen)


@pytest.mark.parametrize(
    ("options", "server"),
    [
        ([], {"package": "uncached"}),
        ([], {"env": {"UV_NO_CACHE": "1"}}),
        ([], {"env": {"UV_CACHE_DIR": "/tmp/uv"}}),
        (["--cache-dir", "/tmp/uv"], {}),
        (["--refresh"], {}),
    ],
    ids=["no-store", "UV_NO_CACHE", "UV_CACHE_DIR", "--cache-dir", "--refresh"],
)
async def test_a_server_starts_when_uv_has_not_kept_its_download(folder, options, server):
    assert (await variables_of(folder, *options, **server))["TRUNKLINE_JOB_KEY"]
