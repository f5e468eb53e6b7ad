"""Signing keys. The catalog has the public keys; the one private key is in this table, sealed with the auth keys."""

import secrets
import time
from contextlib import suppress
from typing import Any

import jwt
import sqlalchemy as sa
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from trunkline_common.base.errors import SettingsError
from trunkline_common.base.keys import BrokenSeal, Keyring
from trunkline_common.identity.tokens import ALGORITHM, MAX_LIFETIME, Holder, issuer
from trunkline_common.model.kinds.containers import derived_id
from trunkline_common.model.kinds.token_state import SigningKeySpec
from trunkline_common.model.resource import Ref, Scope
from trunkline_common.model.unreadable import UnreadableRow
from trunkline_common.store.catalog import Catalog, Change
from trunkline_common.store.database import Store, metadata
from trunkline_common.store.grants import grants

_KIND = SigningKeySpec.kind.name
signing_keys = sa.Table(
    "signing_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)


def _current(catalog: Catalog) -> str | None:
    return next((key.ref.name for key in catalog.all(SigningKeySpec, Scope()) if key.spec.until is None), None)


async def _add_key(change: Change, keys: Keyring) -> str:
    key_id, private = secrets.token_hex(8), ec.generate_private_key(ec.SECP256R1())
    sealed = keys.seal(ECAlgorithm.to_jwk(private).encode(), f"signing key {key_id}")
    await change.connection.execute(sa.delete(signing_keys))
    await change.connection.execute(sa.insert(signing_keys).values(id=key_id, sealed=sealed))
    jwk = ECAlgorithm.to_jwk(private.public_key(), as_dict=True) | {"kid": key_id, "use": "sig", "alg": ALGORITHM}
    await change.put(Ref(_KIND, Scope(), key_id), SigningKeySpec(jwk=jwk))
    return key_id


async def rotate(catalog: Catalog, keys: Keyring, *, revoke_old: bool = False) -> str:
    """Sign with a new key from now on, and return its id. Earlier tokens stay valid unless `revoke_old`."""
    async with catalog.change() as change:
        if revoke_old:  # unreadable keys too, or their tokens would work again after a repair
            for row in catalog.unreadable.of_kind(_KIND, Scope()):
                change.edits[row.ref] = None
            for old in catalog.all(SigningKeySpec, Scope()):
                change.delete(old.ref)
            # Personal tokens can never work again, so remove them from their owners' lists.
            await change.connection.execute(sa.delete(grants).where(grants.c.kind == "personal"))
        else:
            catalog.unreadable.refuse_kind(_KIND, Scope())
            for old in catalog.all(SigningKeySpec, Scope()):
                if old.spec.until is None:
                    await change.put(old.ref, SigningKeySpec(jwk=old.spec.jwk, until=time.time() + MAX_LIFETIME))
        return await _add_key(change, keys)


def claims_of(holder: Holder) -> dict[str, Any]:
    if holder.ref.kind == "app":
        return {"sub": f"{holder.ref.scope.org}.{holder.ref.name}", "sub_type": "service.external", "uid": holder.uid}
    return {"sub": holder.uid, "sub_type": "user", "uid": holder.uid, "preferred_username": holder.ref.name}


class Signer:
    def __init__(self, catalog: Catalog, store: Store, keys: Keyring, public_url: str) -> None:
        self._catalog = catalog
        self._store = store
        self._keys = keys
        self._issuer = issuer(public_url)
        self._key: tuple[str, jwt.PyJWK] | None = None

    async def start(self) -> None:
        with suppress(UnreadableRow):  # each request is refused instead, until the row is repaired
            await self._private_key()

    async def sign(self, org: str, audience: str, lifetime: float, **claims: Any) -> str:
        key_id, key = await self._private_key()
        now = time.time()
        standard = {"iss": self._issuer, "aud": audience, "iat": int(now), "exp": round(now + lifetime)}
        ours = {"jti": secrets.token_hex(16), "prt_id": derived_id(Scope(org)), "rev": self._catalog.revision}
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(standard | ours | given, key.key, ALGORITHM, headers={"kid": key_id})

    def _lacks_key(self) -> bool:
        """An unreadable key may be the one that signs, and a new one would erase its private key."""
        if _current(self._catalog) is not None:
            return False
        self._catalog.unreadable.refuse_kind(_KIND, Scope())
        return True

    async def _private_key(self) -> tuple[str, jwt.PyJWK]:
        if self._lacks_key():
            async with self._catalog.change() as change:
                if self._lacks_key():  # checked again under the lock: another replica may have added one
                    await _add_key(change, self._keys)
        if self._key is None or self._key[0] != _current(self._catalog):
            async with self._store.read() as connection:
                row = (await connection.execute(sa.select(signing_keys))).one()
            try:
                jwk = self._keys.open(row.sealed, f"signing key {row.id}").decode()
            except BrokenSeal:
                raise SettingsError(
                    "TRUNKLINE_AUTH_KEYS: none of them opens the signing key. "
                    "Add the key that sealed it, or run `trunkline keys rotate`."
                ) from None
            self._key = (row.id, jwt.PyJWK.from_json(jwk, ALGORITHM))
        return self._key
