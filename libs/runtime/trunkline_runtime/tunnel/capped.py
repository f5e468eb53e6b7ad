"""Keeps callers from filling a runtime's machine with processes."""

from trunkline_common.errors import OVERLOADED, Refusal

from ..child import Child, ChildLauncher
from ..process import Claim


class CappedLauncher:
    def __init__(self, launcher: ChildLauncher, most: int) -> None:
        self._launcher, self._most = launcher, most
        self._children: list[Child] = []
        self._starting = 0

    async def launch(self, claim: Claim | None) -> Child:
        self._children = [child for child in self._children if child.exit_code is None]
        if len(self._children) + self._starting >= self._most:
            raise Refusal(OVERLOADED, f"The runtime is at its --max-processes of {self._most}.")
        self._starting += 1
        try:
            child = await self._launcher.launch(claim)
        finally:
            self._starting -= 1
        self._children.append(child)
        return child
