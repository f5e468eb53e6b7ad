"""Judging bearer tokens. The auth service signs them; any service verifies them from its catalog.

Claims besides the registered ones:

    prt_id     the organization's id          sub_type   user, service.external (an app) or robot (a job)
    uid        the user's or app's resource   scope      space-separated
    sid        the grant or job behind it     rev        the catalog revision that the issuer had seen
    folder     a robot's one folder (key)     resource   the server or tenant URL that an MCP grant is bound to
    client_id  the OAuth client               attended   true if a person signed in for this token
    via        the uid of the external app that acts for a user
    tenant     the tenant of a robot's folder
    starter    in a job's token: the claims of the user or app that started the job, whose rights bound the job's.
               Empty for a warm job, whose starter is in the catalog once it has one
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import jwt
from cachetools import LRUCache

from ..base import clock
from ..base.errors import Failure, Reason, Refusal
from ..model.kinds.people import AppSpec, GroupSpec, IdentityProviderSpec, UserSpec
from ..model.kinds.trust import IdentitySpec, JobStarterSpec, RevocationSpec, SigningKeySpec
from ..model.resource import Resource, Scope
from ..protocol.caller import Caller, Scheme
from ..store.catalog import Catalog

ALGORITHM = "ES256"
CLOCK_LEEWAY = 2 * clock.MAX_SKEW  # for `iat` and `nbf`; expiry is exact
MAX_LIFETIME = 366 * 86400
POD_ONLY = ""
"""The `folder` of a token that only connects a job's pod to the relay."""
_STARTER_WAIT = 2.0  # a warm job may use its token before the record of its starter has been stored

Holder = Resource[UserSpec | AppSpec]
AUDIENCES: dict[Scheme, str] = {  # tried in this order
    "robot": "Orchestrator",
    "identity": "OrchestratorApiUserAccess",
    "personal": "UiPath.Orchestrator",
}

TOKEN_MISSING = Reason("token_missing", 401, "The request has no `Authorization: Bearer` header.")
TOKEN_INVALID = Reason("token_invalid", 401, "The token is forged, expired, revoked, or meant for somewhere else.")


class _Verified(NamedTuple):
    claims: dict[str, Any]
    key_id: str
    generation: int
    caller: Caller


def issuer(public_url: str) -> str:
    return f"{public_url}/identity_"


def bearer_token(authorization: str | None) -> str:
    scheme, _, token = (authorization or "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Refusal(TOKEN_MISSING, "Send a token in the header Authorization: Bearer.")
    return token.strip()


def _refuse(why: str) -> Failure:
    return Refusal(TOKEN_INVALID, f"The token {why}.")


def holder_of(catalog: Catalog, org: str, uid: str, revision: int) -> Holder:
    """The user or app behind something issued at a catalog revision, unless deleted or revoked since."""
    catalog.unreadable.refuse_uid(uid)
    holder: Holder | None = catalog.by_uid(UserSpec, uid) or catalog.by_uid(AppSpec, uid)
    if holder is None or holder.ref.scope.org != org:
        raise _refuse("belongs to a user or app that no longer exists")
    revocation = catalog.get(RevocationSpec, Scope(org), uid)
    if revocation and revision < revocation.revision:
        raise _refuse("has been revoked")
    return holder


def principal_of(holder: Holder) -> str:
    return f"{holder.ref.kind}:{holder.ref.name.casefold()}"


def groups_of(catalog: Catalog, holder: Holder) -> frozenset[str]:
    """The declared groups that list a user, and those that their identity provider named, while it is trusted."""
    org, principal = holder.ref.scope, principal_of(holder)
    names = [group.ref.name for group in catalog.search(GroupSpec, org, principal)]
    if identity := catalog.get(IdentitySpec, org, holder.uid):
        providers = (provider.spec for provider in catalog.all(IdentityProviderSpec, org))
        if any(provider.groups_claim and provider.is_issuer(identity.spec.issuer) for provider in providers):
            names += identity.spec.groups
    return frozenset(f"group:{name.casefold()}" for name in names)


def as_of_now(catalog: Catalog, caller: Caller, revision: int) -> Caller:
    """For work that outlasts the token which began it at `revision`. Raises if its holder was deleted or revoked."""
    if caller.starter:
        return caller.model_copy(update={"starter": as_of_now(catalog, caller.starter, revision)})
    if caller.scheme == "robot":
        return caller
    holder = holder_of(catalog, caller.org, caller.uid, revision)
    return caller.model_copy(update={"groups": groups_of(catalog, holder), "admin": caller.admin and holder.spec.admin})


def starter_claims(caller: Caller, revision: int) -> dict[str, Any]:
    """The `starter` claim of a job that this caller starts at a catalog revision. A job passes on its own starter."""
    starter = caller.starter or caller
    copied = starter.model_dump(include={"jti", "sid", "via", "rev", "resource", "tenant", "folder"}, exclude_none=True)
    holder = {"sub" if starter.scheme == "robot" else "uid": starter.uid}
    scope = " ".join(sorted(starter.scopes))
    return {"aud": AUDIENCES[starter.scheme], "scope": scope, "rev": revision} | holder | copied


def require_unrevoked(catalog: Catalog, org: str, claims: Mapping[str, Any]) -> None:
    """Raise if the token with these claims was revoked, or its user or app was revoked or deleted."""
    if any(catalog.get(RevocationSpec, Scope(org), claims.get(claim, "")) for claim in ("jti", "sid")):
        raise _refuse("has been revoked")
    for uid in filter(None, (claims.get("uid"), claims.get("via"))):
        holder_of(catalog, org, uid, claims.get("rev", 0))


class Verifier:
    """Checks a signature once; expiry at every use; and the holder's standing again after each catalog change."""

    def __init__(self, catalog: Catalog, public_url: str, audiences: Mapping[Scheme, str] = AUDIENCES) -> None:
        self._catalog = catalog
        self._audiences = audiences
        self._issuer = issuer(public_url)
        self._verified: LRUCache[str, _Verified] = LRUCache(10_000)
        self._looking: asyncio.Task[None] | None = None

    async def verify(self, token: str, org: str | None = None) -> Caller:
        """The caller, if the token is good (for the organization `org`, when given). Raises `Failure` otherwise."""
        self._catalog.require_fresh()
        if token not in self._verified:
            key_id = await self._key_id(token)
            claims = self._decode(token, key_id)
            await self._catalog.reach(claims.get("rev", 0))
            if claims.get("starter") == {}:
                await self._wait_for_starter(claims)
            self._verified[token] = _Verified(claims, key_id, self._catalog.generation, self._caller(claims))
        return self.recheck(token, org)

    async def job_of_pod(self, token: str) -> str:
        """The id of the job whose pod holds this token. `verify` refuses a pod's token."""
        self._catalog.require_fresh()
        claims = self._decode(token, await self._key_id(token))
        require_unrevoked(self._catalog, self._org(claims), claims)
        if claims["aud"] != AUDIENCES["robot"] or claims["exp"] <= time.time():
            raise _refuse("is not a running job's")
        return str(claims["sub"])

    def recheck(self, token: str, org: str | None = None) -> Caller:
        """`verify` without waiting, for a token that passed before and still holds a stream or tunnel open."""
        known = self._verified.get(token)
        if known is None or known.generation != self._catalog.generation:
            key_id = known.key_id if known else jwt.get_unverified_header(token)["kid"]
            claims = known.claims if known and self._public_key(key_id) else self._decode(token, key_id)
            known = self._verified[token] = _Verified(claims, key_id, self._catalog.generation, self._caller(claims))
        if known.claims["exp"] <= time.time():
            raise TokenExpired
        if org is not None and known.caller.org != org:
            raise _refuse("belongs to another organization")
        return known.caller

    def _public_key(self, key_id: str) -> dict[str, Any] | None:
        found = self._catalog.get(SigningKeySpec, Scope(), key_id)
        return found.spec.jwk if found else None

    async def _key_id(self, token: str) -> str:
        try:
            key_id: str = jwt.get_unverified_header(token).get("kid", "")
        except jwt.InvalidTokenError:
            raise _refuse("is not a JWT") from None
        if self._public_key(key_id) is None:
            await self._look_again()
        return key_id

    async def _wait_for_starter(self, claims: dict[str, Any]) -> None:
        org, deadline = self._org(claims), time.monotonic() + _STARTER_WAIT
        while not self._catalog.get(JobStarterSpec, Scope(org), claims["sub"]) and time.monotonic() < deadline:
            require_unrevoked(self._catalog, org, claims)
            await self._look_again()

    async def _look_again(self) -> None:
        """What a token needs may be newer than our last poll. Anyone can claim that, so callers share one query."""

        async def look() -> None:
            await asyncio.sleep(0.05)
            await self._catalog.reach(self._catalog.revision + 1)

        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(look())
        await asyncio.shield(self._looking)

    def _decode(self, token: str, key_id: str) -> dict[str, Any]:
        jwk = self._public_key(key_id)
        if jwk is None:
            raise _refuse("is not signed with one of this platform's keys")
        try:
            return jwt.decode(
                token,
                jwt.PyJWK(jwk, ALGORITHM),
                algorithms=[ALGORITHM],
                issuer=self._issuer,
                audience=list(self._audiences.values()),
                leeway=CLOCK_LEEWAY,
                options={"require": ["exp", "iat", "sub", "prt_id"], "verify_exp": False},
            )
        except jwt.InvalidTokenError as error:
            raise _refuse(f"is not valid: {str(error).lower()}") from None

    def _org(self, claims: dict[str, Any]) -> str:
        org = self._catalog.org_by_id(claims["prt_id"])
        if org is None:
            raise _refuse("belongs to another organization")
        return org

    def _caller(self, claims: dict[str, Any]) -> Caller:
        catalog, org = self._catalog, self._org(claims)
        audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
        scheme = next(name for name, audience in self._audiences.items() if audience in audiences)
        require_unrevoked(catalog, org, claims)
        shared: dict[str, Any] = {
            "org": org,
            "scheme": scheme,
            "scopes": claims.get("scope", "").split(),
            "attended": claims.get("attended", False),
            **{name: claims.get(name) for name in ("client_id", "resource", "jti", "sid", "via", "rev")},
        }
        if scheme == "robot":
            if claims.get("folder") == POD_ONLY:
                raise _refuse("only connects a job's pod")
            shared |= {"tenant": claims.get("tenant"), "folder": claims.get("folder")}
            if starter := self._starter(org, claims):
                shared |= {"starter": starter, "resource": starter.resource}
            return Caller(principal=f"job:{claims['sub']}", uid=claims["sub"], **shared)
        holder = holder_of(catalog, org, claims.get("uid", ""), claims.get("rev", 0))
        return Caller(
            principal=principal_of(holder),
            uid=holder.uid,
            admin=holder.spec.admin and "via" not in claims,  # an app gets its user's folder roles and no more
            groups=groups_of(catalog, holder),
            **shared,
        )

    def _starter(self, org: str, job: dict[str, Any]) -> Caller | None:
        """None only for a token of the first release, which named no starter."""
        stored = self._catalog.get(JobStarterSpec, Scope(org), job["sub"])
        claims = stored.spec.claims if stored else job.get("starter")
        if claims == {}:
            raise _refuse("belongs to a warm job, and works once a caller has the job")
        return self._caller(claims | {"prt_id": job["prt_id"]}) if claims else None


class TokenExpired(Refusal):
    """Raised only for a token that is otherwise good."""

    def __init__(self) -> None:
        super().__init__(TOKEN_INVALID, "The token has expired.")
