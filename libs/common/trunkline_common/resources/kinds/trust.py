"""What services need to judge a token without asking the database."""

from typing import Any

from ..base import Level, Spec, kind


@kind("signingKey", Level.PLATFORM)
class SigningKeySpec(Spec):
    """The public half of a signing key, named by its key id."""

    jwk: dict[str, Any]


@kind("revocation", Level.ORG)
class RevocationSpec(Spec):
    """Refuses tokens issued up to `at` whose `jti`, `sid` or `uid` claim is this resource's name."""

    at: float
    until: float
    """When the last such token expires, and this can go."""
