"""The mark of a database that replicas of the first release may still be serving."""

from ..resource import Level, Ref, Scope, Spec, kind


@kind("upgrade", Level.PLATFORM)
class UpgradeSpec(Spec):
    """A schema migration adds it, and it goes with the last such replica. Those replicas skip its unknown kind.

    While it exists, URLs' queries and arguments are stored in clear, since those replicas would send or save the masks.
    """


UPGRADE = Ref(UpgradeSpec.kind.name, Scope(), "sealing")
