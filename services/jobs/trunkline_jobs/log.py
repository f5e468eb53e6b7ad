"""A job's log: the end of what it printed, without its secrets."""

import re
from collections import deque
from collections.abc import Iterable

from trunkline_common.base.secret_texts import MASK
from trunkline_common.protocol.redaction import Redactor

_MAX_LINE_LENGTH, _TAIL_LENGTH = 4096, 2000
_SHORTEST_PART = 4  # of a multi-line secret; a `{` alone gives nothing away
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s@]{1,2000}@")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _as_printed(secret: str) -> set[str]:
    """A log is masked line by line, after its terminal codes are gone."""
    lines = {line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_PART}
    return {secret, *(_TERMINAL_CODES.sub("", text) for text in (secret, *lines))}


class JobLog:
    def __init__(self, size: int, secrets: Iterable[str] = ()) -> None:
        self.unsaved = False
        self._size = size
        self._lines: deque[str] = deque()
        self._length = 0
        self._truncated = False
        self._redactor = Redactor()
        self.hide(secrets)

    def hide(self, secrets: Iterable[str]) -> None:
        texts = {text for secret in secrets for text in _as_printed(secret)}
        self._redactor = Redactor(self._redactor.secrets | texts, shortest=1)

    def mask(self, text: str) -> str:
        """Without the job's secrets, passwords in URLs and terminal codes."""
        text = _TERMINAL_CODES.sub("", text)  # first, since a highlighter puts them inside a secret
        return _URL_PASSWORD.sub(rf"\1{MASK}@", self._redactor.text(text))

    def add(self, line: bytes) -> None:
        text = self.mask(line.decode(errors="replace"))[:_MAX_LINE_LENGTH] + "\n"
        self.unsaved = True
        self._lines.append(text)
        self._length += len(text)
        while self._length > self._size:
            self._length -= len(self._lines.popleft())
            self._truncated = True

    def text(self) -> str:
        return ("[earlier lines were dropped]\n" if self._truncated else "") + "".join(self._lines)

    def tail(self) -> str:
        return "".join(self._lines)[-_TAIL_LENGTH:].strip()
