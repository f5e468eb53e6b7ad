"""What happens to stored tokens between calls, and the rule on where requests go."""

from types import SimpleNamespace

import pytest

from tests.support.stores import migrated
from tests.support.tree import HEAD, KEYS, SHARED, Tree, in_folder
from trunkline_cli.operator.rotation import reseal
from trunkline_common.base.errors import Failure
from trunkline_common.base.keys import Keyring
from trunkline_common.identity.connections.accounts import Accounts
from trunkline_common.identity.connections.oauth import Tokens, UpstreamClient
from trunkline_common.identity.connections.slots import AccountSlot
from trunkline_common.model.kinds.connections import ConnectionSpec
from trunkline_common.model.kinds.principals import UserSpec
from trunkline_common.model.resource import Ref, Scope
from trunkline_common.net.egress import Egress
from trunkline_common.net.outbound import send

TOKENS = Tokens(client=UpstreamClient(token_url="", id="c"), access="a", refresh="r", renew_at=None, expires=None)


def accounts_of(store, tree, keys=KEYS):
    settings = SimpleNamespace(require_store_keys=lambda: keys)
    return Accounts(store, tree.catalog, settings.require_store_keys(), "auth")


async def test_tokens_survive_a_new_key_and_go_with_their_user_terms_or_folder(tmp_path):
    async with migrated(f"sqlite:///{tmp_path}/accounts.db") as store:
        tree, uids = Tree(store), []
        accounts, catalog = accounts_of(store, tree), tree.catalog
        await tree.apply(HEAD + "users: {ann: {}, bob: {}}")
        await tree.apply(in_folder("connections: {one: {mode: perUser}, two: {mode: perUser}}"))
        for name, user in (("one", "ann"), ("one", "bob"), ("two", "ann")):
            holder = catalog.get(UserSpec, Scope("acme"), user).uid
            slot = AccountSlot(catalog.get(ConnectionSpec, SHARED, name), "https://api.example", False, holder)
            await accounts.connect(slot, f"user:{user}", TOKENS)
            uids.append(slot.account(catalog).uid)

        assert await accounts_of(store, tree, Keyring(["n" * 32])).load(uids[0]) is None
        await reseal(catalog, Keyring(["n" * 32, "k" * 32]))
        accounts = accounts_of(store, tree, Keyring(["n" * 32]))
        assert (await accounts.load(uids[0])).tokens == TOKENS

        async def left_after_deleting(ref):
            async with catalog.change() as change:
                change.delete(ref)
            await accounts.sweep()
            return [await accounts.load(uid) is not None for uid in uids]

        await tree.apply(in_folder("connections: {two: {mode: perUser, scopes: [more]}}"))
        assert await left_after_deleting(Ref("user", Scope("acme"), "bob")) == [True, False, False]
        assert await left_after_deleting(Ref("folder", Scope("acme", "default"), "Shared")) == [False] * 3


async def test_a_request_asks_the_egress_rule_before_it_has_a_socket(service, monkeypatch):
    egress, asked = Egress([]), []
    monkeypatch.setattr(egress.rule, "allows_address", asked.append)
    try:
        with pytest.raises(Failure) as refused:
            await send(egress, "GET", service.url, limit=100)
    finally:
        await egress.close()
    assert (refused.value.reason.name, asked) == ("egress_denied", ["127.0.0.1"])
