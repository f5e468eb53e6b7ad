"""UiPath's own command line, unmodified, in an environment of its own."""

import contextlib
import json
import re
from urllib.parse import urlencode

import httpx
from dotenv import dotenv_values

from testbed.cache import virtualenv
from testbed.ports import free_port, is_listening
from testbed.process import Process
from tests.support.people import query_of

# A fresh install resolves OpenTelemetry versions that the CLI cannot import.
PINS = ("opentelemetry-sdk==1.39.1", "opentelemetry-api==1.39.1", "opentelemetry-instrumentation==0.60b1")
PYPROJECT = """[project]
name = "adder"
version = "0.1.0"
description = "Adds"
authors = [{ name = "Test" }]
requires-python = ">=3.11"
dependencies = ["mcp==1.30.0"]
"""
SERVER = """import os
from mcp.server.fastmcp import Context, FastMCP

server = FastMCP("adder")

@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    await context.report_progress(1)
    return a + b

@server.tool()
async def roots(context: Context) -> str:
    return str((await context.session.list_roots()).roots[0].uri)

@server.tool()
def pid() -> int:
    return os.getpid()

@server.tool()
def die() -> int:
    os._exit(1)

server.run()
"""


class Project(contextlib.ExitStack):
    """A folder with a server in it. The CLI's telemetry is off, and its proxy for all but loopback leads nowhere."""

    def __init__(self, folder, url):
        super().__init__()
        self.python = virtualenv("uipath-mcp-0.3.2", "uipath-mcp==0.3.2", "uipath==2.14.44", *PINS)
        self.folder = folder / "adder"
        self.folder.mkdir()
        (self.folder / "pyproject.toml").write_text(PYPROJECT)
        (self.folder / "server.py").write_text(SERVER)
        (self.folder / "mcp.json").write_text(
            json.dumps({"servers": {"adder": {"command": "python", "args": ["server.py"]}}})
        )
        nowhere, local = f"http://127.0.0.1:{free_port()}", "127.0.0.1,localhost"
        proxies = {"http_proxy": nowhere, "https_proxy": nowhere, "no_proxy": local}
        self.env = {
            "UIPATH_URL": url,
            "UIPATH_TELEMETRY_ENABLED": "false",
            "UIPATH_TRACING_ENABLED": "false",
            "BROWSER": "true",
            "HOME": str(folder),
            "PATH": f"{self.python.parent}:/usr/bin:/bin",
            "PYTHONUNBUFFERED": "1",
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
        }
        self._started = 0

    @property
    def dotenv(self):
        return dotenv_values(self.folder / ".env")

    def start(self, *arguments, **env):
        assert "--client-id" not in arguments, "that sends the secret to UiPath's cloud"
        self._started += 1
        log = self.folder.parent / f"uipath-{self._started}.log"
        return self.enter_context(
            Process([self.python.with_name("uipath"), *arguments], log, self.env | env, cwd=self.folder)
        )

    def finish(self, *arguments, **env):
        process = self.start(*arguments, **env)
        assert process.wait(180) == 0, process.log
        return process.log

    def sign_in(self, person):
        """Plays the browser, and the script of the CLI's callback page."""
        port = free_port()
        process = self.start("auth", UIPATH_AUTH_PORT=str(port))
        process.wait_for(lambda: "/connect/authorize" in process.log and is_listening(port))
        url = re.search(r"http://[^\s\x1b]+/connect/authorize[^\s\x1b]+", process.log)[0]
        asked, answer = query_of(url), person.answer(url)
        origin = f"http://localhost:{port}"
        with httpx.Client(trust_env=False, timeout=60) as browser:
            page = browser.get(f"{asked['redirect_uri']}?{urlencode(answer)}").text
            form = {key: asked[key] for key in ("client_id", "redirect_uri")} | {"code": answer["code"]}
            form |= {"grant_type": "authorization_code", "code_verifier": re.search(r'codeVerifier = "(.+?)"', page)[1]}
            tokens = browser.post(url.partition("/authorize")[0] + "/token", data=form, headers={"origin": origin})
            assert tokens.headers["access-control-allow-origin"] in ("*", origin)
            browser.post(f"{origin}/set_token", json=tokens.json(), headers={"x-auth-state": answer["state"]})
        assert process.wait(120) == 0, process.log
        return process.log
