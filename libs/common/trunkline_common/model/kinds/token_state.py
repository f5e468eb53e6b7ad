"""What services need to verify a token without asking the database."""

from typing import Any

from ..resource import Level, Spec, kind


@kind("signingKey", Level.PLATFORM)
class SigningKeySpec(Spec):
    """The public half of a signing key, named by its key id."""

    jwk: dict[str, Any]
    until: float | None = None
    """None for the key that signs. For an earlier one, when its last token expires and it can go."""


@kind("revocation", Level.ORG)
class RevocationSpec(Spec):
    """Refuses the tokens that carry this resource's name.

    As `jti` or `sid`, all of them; as `uid` or `via`, those issued before this resource's revision.
    """

    until: float
    """When the last such token expires, and this can go."""


@kind("jobStarter", Level.ORG)
class JobStarterSpec(Spec):
    """Who started a job whose token does not say so, as when it was issued to a warm job. Named by the job's id."""

    claims: dict[str, Any]
    """What the token's `starter` claim would have been."""


@kind("identity", Level.ORG)
class IdentitySpec(Spec):
    """Who a user is at an identity provider, as of their last sign-in. Named by the user's uid."""

    issuer: str
    subject: str
    groups: tuple[str, ...] = ()
    provisioned: bool = False
    """Whether signing in created the user. No manifest prunes such a user."""
