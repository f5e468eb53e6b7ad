"""Checking and unpacking a `.nupkg`: a zip with `NAME.nuspec` at its top and the project under `content/`."""

import io
import re
import shutil
import stat
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from pydantic import Field

from ...base.errors import Failure, Reason, Refusal
from ...base.settings import EnvSettings
from ...base.units import Size, format_size
from ..kinds.processes import PACKAGE_NAME, PACKAGE_NAME_RULE, VERSION

PACKAGE_MISSING = Reason("package_missing", 502, "The process names a package or version that is not published.")
PACKAGE_INVALID = Reason("package_invalid", 422, "The file is not a package that can be run.")
PACKAGE_TOO_LARGE = Reason("package_too_large", 413, "The package is over one of the limits on its size.")

CONTENT = "content"
MAX_FILES = 20_000
_MAX_METADATA_BYTES = 2**20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


class PackageSettings(EnvSettings):
    max_package: Size = Field(100 * 2**20, description="The largest package.")
    max_package_unpacked: Size = Field(500 * 2**20, description="The most that a package may unpack to.")

    def check_packed(self, size: int) -> None:
        if size > self.max_package:
            limit = format_size(self.max_package)
            raise Refusal(PACKAGE_TOO_LARGE, f"The package is larger than {limit} (TRUNKLINE_MAX_PACKAGE).")

    def check_unpacked(self, size: int) -> None:
        if size > self.max_package_unpacked:
            limit = format_size(self.max_package_unpacked)
            raise Refusal(PACKAGE_TOO_LARGE, f"The package unpacks to over {limit} (TRUNKLINE_MAX_PACKAGE_UNPACKED).")


@dataclass(frozen=True)
class PackageIdentity:
    name: str
    version: str
    description: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(PACKAGE_NAME, self.name):
            raise _invalid(f"has the name {self.name[:120]!r}; a name is {PACKAGE_NAME_RULE}")
        if not re.fullmatch(VERSION, self.version):
            raise _invalid(f"has the version {self.version[:80]!r}; a version looks like 1.0.0")


def _invalid(why: str) -> Failure:
    return Refusal(PACKAGE_INVALID, f"The package {why}.")


class Archive:
    """Every method raises `Failure` for a bad package, and is slow for a large one."""

    def __init__(self, data: bytes) -> None:
        # Reading the directory costs memory for each entry, so the entries' signatures are counted first.
        if data.count(b"PK\x01\x02") > 5 * MAX_FILES:
            raise _too_many_files()
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS:
            raise _invalid("is not a zip archive; make one with `trunkline pack`") from None
        if len(self._zip.infolist()) > MAX_FILES:
            raise _too_many_files()
        self._files: dict[PurePosixPath, zipfile.ZipInfo] = {}
        for entry in self._zip.infolist():
            path = _safe_path(entry)
            if not entry.filename.endswith(("/", "\\")) and self._files.setdefault(path, entry) is not entry:
                raise _invalid(f"has {str(path)!r} twice")
        for path in self._files:
            if clash := next((parent for parent in path.parents if parent in self._files), None):
                raise _invalid(f"has {str(clash)!r} as both a file and a folder")

    def verify(self, limits: PackageSettings) -> None:
        """Check sizes and checksums. No entry is ever read past the size that it declares."""
        limits.check_unpacked(sum(entry.file_size for entry in self._files.values()))
        for path, entry in self._files.items():
            try:
                with self._zip.open(entry) as file:
                    while file.read(2**20):
                        pass
            except _ZIP_ERRORS:
                raise _invalid(f"is damaged at {str(path)!r}") from None

    def identity(self) -> PackageIdentity:
        names = [path for path in self._files if len(path.parts) == 1 and path.suffix.lower() == ".nuspec"]
        if len(names) != 1:
            raise _invalid("needs exactly one .nuspec file at its top")
        try:
            root = ElementTree.fromstring(self._read(names[0]))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise _invalid(f"has a .nuspec file that is not XML: {error}") from None
        name, version, text = (
            root.findtext(f"{{*}}metadata/{{*}}{key}", "") for key in ("id", "version", "description")
        )
        return PackageIdentity(name.strip(), version.strip(), text.strip()[:500])

    def project_file(self, name: str) -> bytes | None:
        """A small file of the project, such as `mcp.json`."""
        path = PurePosixPath(CONTENT, name)
        return self._read(path) if path in self._files else None

    def unpack(self, target: Path) -> None:
        """Write the project into an empty folder."""
        for path, entry in self._files.items():
            if path.parts[0] == CONTENT and len(path.parts) > 1:
                file = target.joinpath(*path.parts[1:])
                file.parent.mkdir(parents=True, exist_ok=True)
                with self._zip.open(entry) as source, file.open("xb") as copy:
                    shutil.copyfileobj(source, copy)
                file.chmod(0o755 if entry.external_attr >> 16 & stat.S_IXUSR else 0o644)

    def _read(self, path: PurePosixPath) -> bytes:
        if self._files[path].file_size > _MAX_METADATA_BYTES:
            raise _invalid(f"has a {path.name} larger than {format_size(_MAX_METADATA_BYTES)}")
        with self._zip.open(self._files[path]) as file:
            return file.read(_MAX_METADATA_BYTES)


def _too_many_files() -> Failure:
    return Refusal(PACKAGE_TOO_LARGE, f"The package has more than {MAX_FILES:,} files.")


def _safe_path(entry: zipfile.ZipInfo) -> PurePosixPath:
    path = PurePosixPath(entry.filename.replace("\\", "/"))
    shown = repr(entry.filename[:200])
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:", entry.filename):
        raise _invalid(f"has a path that leads outside it: {shown}")
    if len(str(path)) > 1024 or len(path.parts) > 64 or any(len(part.encode()) > 255 for part in path.parts):
        raise _invalid(f"has a path that is too long: {shown}")
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise _invalid(f"has a link or another special file: {shown}")
    # Python bounds the memory for inflating, but not for bzip2 or LZMA.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _invalid(f"has a file that is encrypted, or compressed with something other than deflate: {shown}")
    return path
