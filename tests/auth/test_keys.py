"""Replacing the bus, store and auth keys, by the steps that the manual gives."""

import asyncio
import secrets
import sqlite3
from contextlib import closing

from testbed.deployment import Up
from tests.support.mcp_client import McpClient
from trunkline_common.base.keys import Keyring
from trunkline_common.store.process_runs import process_runs, seal_context

from .support import Site, assert_error, ok

SETS = ("BUS", "STORE", "AUTH")
OLD, NEW = ({name: secrets.token_hex(16) for name in SETS} for _ in range(2))


def _keys(*generations):
    return {f"TRUNKLINE_{name}_KEYS": ",".join(keys[name] for keys in generations) for name in SETS}


async def test_all_three_key_sets_can_be_replaced_with_nothing_lost(upstream, tag):
    with Up(env=_keys(OLD)) as up:

        def restart(*generations):
            up.process.env |= _keys(*generations)
            up.process.restart()

        def rotate(*generations):
            return up.cli("keys", "rotate", "--data-dir", up.data_dir, env=_keys(*generations), check=False)

        site = Site(up, upstream)
        site.folder["servers"]["one"] = upstream.spec | {"headers": {"X-Api-Key": tag}}
        site.apply(policies={"mcp-dynamic-clients": True})
        client = site.register()
        old, personal = client.tokens(site.user), site.user.personal_token()
        async with McpClient(site.one, personal) as session:
            await asyncio.to_thread(restart, NEW, OLD)  # so that the client sees its connection close
            assert (await session.call("echo", {"text": "same session"})).text == "same session"
        refreshed = ok(client.refresh(old))

        with closing(sqlite3.connect(up.data_dir / "trunkline.db", isolation_level=None)) as database:
            state = Keyring([OLD["STORE"]]).seal(b"{}", seal_context("run"))
            run = {column.name: 0 for column in process_runs.c} | {"id": "run", "expires": 1e12, "state": state}
            database.execute(f"INSERT INTO process_runs ({', '.join(run)}) VALUES (:{', :'.join(run)})", run)
        too_early = rotate(NEW)
        assert (too_early.returncode, "nothing changed" in too_early.stderr) == (1, True)
        assert "Sealed 4 stored secrets" in rotate(NEW, OLD).stdout
        restart(NEW)

        upstream.reset()
        held = [old, personal, ok(client.refresh(refreshed)), site.user.login_token()]
        assert [site.status(tokens) for tokens in held] == [200] * 4
        assert upstream.requests[-1].headers["x-api-key"] == tag
        assert (site.user.try_password().status_code, bool(up.token())) == (303, True)
        assert_error(client.refresh(old), "invalid_grant", "Sign in again")
        with closing(sqlite3.connect(up.data_dir / "trunkline.db")) as database:
            (state,) = database.execute("SELECT state FROM process_runs").fetchone()
        assert Keyring([NEW["STORE"]]).open(state, seal_context("run")) == b"{}"
