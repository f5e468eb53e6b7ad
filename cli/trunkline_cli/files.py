"""Writing a file so that a full disk or a crash leaves the old one whole."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

OWNER_ONLY = 0o600


@contextmanager
def replacing(file: Path, mode: int = 0o666) -> Iterator[Path]:
    """An empty draft, which takes the place of `file` if the block succeeds. A link to the file stays a link."""
    file = file.resolve()
    if file.exists() and not file.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(file))
    draft = file.with_name(f".{file.name}.{secrets.token_hex(4)}")
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
