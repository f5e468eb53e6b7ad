"""`uipath run` trades its token for a ticket that lasts longer, so the token's revocation must last as long."""

import sqlite3
import time
from contextlib import closing

import jwt
import pytest

from testbed.deployment import ADMIN
from tests.support.tree import HEAD
from trunkline_common.identity.revocation import revoke_grant
from trunkline_common.model.kinds.token_state import RevocationSpec
from trunkline_common.model.resource import Scope
from trunkline_common.protocol.audit import AuditData, new_event
from trunkline_common.protocol.caller import Caller
from trunkline_common.store.grants import Grant
from trunkline_relay.uipath.tickets import SocketTicket


def end_of_a_new_ticket():
    caller = Caller(org="acme", principal="ann", uid="ann", scheme="personal")
    return SocketTicket(server="server", tunnel="tunnel", caller=caller, token="token", revision=1).until


@pytest.mark.parametrize("kind", ["personal", "login", "app"])
async def test_a_grants_revocation_outlasts_its_tickets(tree, kind):
    await tree.apply(HEAD)
    grant = Grant(kind=kind, org="acme", holder="ann", name="laptop", scope="", revision=1, expires=time.time() + 60)
    ticket_ends = end_of_a_new_ticket()
    await revoke_grant(tree.catalog, grant, new_event("auth", "trunkline.auth", AuditData(org="acme", action="revoke")))
    assert tree.catalog.get(RevocationSpec, Scope("acme"), grant.id).spec.until > ticket_ends


def test_an_access_tokens_revocation_outlasts_its_tickets(up):
    token, ticket_ends = up.token(), end_of_a_new_ticket()
    form = {"client_id": f"{up.org}.{ADMIN}", "client_secret": up.secret, "token": token}
    assert up.http.post("/identity_/connect/revoke", data=form).status_code == 200
    token_id = jwt.decode(token, options={"verify_signature": False})["jti"]
    with closing(sqlite3.connect(next(up.data_dir.glob("*.db")))) as database:
        [[until]] = database.execute("select json_extract(spec, '$.until') from resources where name = ?", [token_id])
    assert until > ticket_ends
