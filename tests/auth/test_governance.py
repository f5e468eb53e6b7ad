"""The policies `mcp-dynamic-clients` and `require-resource`."""

import html
import re

import pytest

from tests.support.people import CALLBACK, OAuthClient, query_of, text_of

from .support import OFF, ON, Site, assert_error, ok


@pytest.mark.parametrize("by_document", [False, True])
def test_turning_the_policy_off_blocks_consent_exchange_and_refresh(own, fresh, publisher, by_document):
    client = OAuthClient(own, publisher.publish(), fresh.tenant) if by_document else fresh.register()
    user = fresh.user
    tokens, code, shown_before = client.tokens(user), client.code(user), user.visit(client.url())
    fresh.apply(policies=OFF)
    for page in (user.visit(client.url()), user.submit(shown_before, decision="allow")):
        assert page.status_code == 403
        assert "mcp-dynamic-clients" in text_of(page)
        assert 'href="/console/acme/governance"' in page.text
        back = html.unescape(re.search(r'href="([^"]*)">Back to the client', page.text)[1])
        assert query_of(back)["error"] == "access_denied"
    assert_error(client.exchange(code), "invalid_grant", "mcp-dynamic-clients")
    assert_error(client.refresh(tokens), "invalid_grant", f"{own.url}/console/acme/governance")
    fresh.apply(policies=ON)
    assert fresh.status(ok(client.refresh(tokens))) == 200


def test_the_most_specific_setting_wins_and_none_means_no(own, upstream):
    site = Site(own, upstream, policies={})
    client, user = site.register(), site.user.principal
    staff, interns, others = (f"group:{name}-{site.tenant}" for name in ("staff", "interns", "others"))
    members = {staff: [user], interns: [user], others: []}
    site.apply({"groups": {group.removeprefix("group:"): {"members": names} for group, names in members.items()}})
    for tenant, overrides, allowed in [
        ({}, {}, False),
        (ON, {}, True),
        (OFF, {staff: ON}, True),
        (ON, {staff: OFF}, False),
        (ON, {staff: ON, interns: OFF}, False),
        (OFF, {others: ON}, False),
        (OFF, {staff: OFF, user: ON}, True),
        (ON, {staff: ON, user: OFF}, False),
        (ON, {user: {"require-resource": False}}, True),
    ]:
        site.apply(policies=tenant, policyOverrides=overrides)
        assert site.user.visit(client.url()).status_code == (200 if allowed else 403), (tenant, overrides)


def test_an_app_that_an_administrator_registered_is_not_dynamic(fresh):
    app = fresh.app(fresh.tenant, userScopes=["OR.Execution"], redirectUris=[CALLBACK])
    fresh.apply(policies=OFF)
    assert fresh.status(app.tokens(fresh.user, resource=fresh.one)) == 200


def test_require_resource_ends_tenant_wide_grants(fresh):
    client = fresh.register()
    tokens, code = client.tokens(fresh.user), client.code(fresh.user)
    fresh.apply(policies=ON | {"require-resource": True})
    assert fresh.user.answer(client.url())["error"] == "invalid_target"
    assert_error(client.exchange(code), "invalid_target", "require-resource")
    assert_error(client.refresh(tokens), "invalid_target", "require-resource")
    assert fresh.status(client.tokens(fresh.user, resource=fresh.one)) == 200
