"""Marks a database that replicas of the first release may still be using."""

from ..resource import Level, Ref, Scope, Spec, kind


@kind("upgrade", Level.PLATFORM)
class UpgradeSpec(Spec):
    """Added by a schema migration, and removed once the last such replica is gone. Those replicas ignore it.

    While it exists, URLs' queries and arguments are stored in clear, since those replicas would send or save the masks.
    """


UPGRADE = Ref(UpgradeSpec.kind.name, Scope(), "sealing")
