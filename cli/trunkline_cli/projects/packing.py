"""Packing a project as a NuGet package."""

import io
import json
import os
import tomllib
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from trunkline_common.base.errors import Failure
from trunkline_common.model.packages.archive import CONTENT, Archive, PackageIdentity, PackageSettings
from trunkline_common.model.packages.entry_points import ENTRY_POINTS, read_entry_points
from trunkline_runtime.config import ConfigError, read_servers

from ..errors import CommandError
from .functions import entry_points

_ALWAYS_EXCLUDED = (".*", "__pycache__", "node_modules", "*.pyc", "*.nupkg", "*.egg-info")
_INCLUDED_DOTFILES = (".python-version",)


def pack(project: Path) -> tuple[PackageIdentity, bytes]:
    """The same files always give the same bytes, so publishing them twice is harmless."""
    try:
        document = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
        identity = _identity(document.get("project"))
        options = document.get("tool", {}).get("trunkline", {})
        excluded, functions = options.get("exclude", []), options.get("functions")
        if not isinstance(excluded, list):
            raise CommandError("pyproject.toml: tool.trunkline.exclude must be a list of patterns")
        if (project / "mcp.json").exists() or not (functions or (project / ENTRY_POINTS).exists()):
            read_servers((project / "mcp.json").read_bytes())
        generated = {ENTRY_POINTS: _entry_points(project, document["project"], functions)} if functions else {}
        data = _zip(project, identity, [str(pattern).strip("/") for pattern in excluded], generated)
        read_entry_points(Archive(data))
    except FileNotFoundError as error:
        raise CommandError(f"{error.filename} does not exist; `trunkline init` starts a project") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise CommandError(f"pyproject.toml is not valid UTF-8 TOML: {error}") from None
    except (ConfigError, Failure, OSError, UnicodeEncodeError) as error:
        raise CommandError(str(error)) from None
    return identity, data


def _identity(project: Any) -> PackageIdentity:
    if not isinstance(project, dict) or not all(isinstance(project.get(key), str) for key in ("name", "version")):
        raise CommandError("pyproject.toml needs a name and a version under [project]")
    return PackageIdentity(project["name"], project["version"], str(project.get("description", "")))


def _entry_points(project: Path, table: dict[str, Any], functions: Any) -> bytes:
    if (project / ENTRY_POINTS).exists():
        raise CommandError(f"the project has both {ENTRY_POINTS} and tool.trunkline.functions; keep one")
    entries = entry_points(project, functions, bool(table.get("dependencies")))
    return json.dumps({"entryPoints": entries}, indent=2).encode()


def _zip(project: Path, identity: PackageIdentity, excluded: list[str], generated: dict[str, bytes]) -> bytes:
    limits, buffer = PackageSettings.load(), io.BytesIO()
    files = sorted(_files(project, excluded))
    limits.check_unpacked(sum(file.stat().st_size for file in files))
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"{identity.name}.nuspec"), _nuspec(identity))
        for name, content in generated.items():
            archive.writestr(zipfile.ZipInfo(f"{CONTENT}/{name}"), content, zipfile.ZIP_DEFLATED)
        for file in files:
            entry = zipfile.ZipInfo(f"{CONTENT}/{file.relative_to(project).as_posix()}")
            entry.external_attr = (0o755 if file.stat().st_mode & 0o100 else 0o644) << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
            limits.check_packed(buffer.tell())
    return buffer.getvalue()


def _files(project: Path, excluded: list[str]) -> Iterator[Path]:
    def wanted(path: Path) -> bool:
        names = (path.name, path.relative_to(project).as_posix())
        if any(fnmatchcase(name, pattern) for name in names for pattern in excluded):
            return False
        unwanted = (
            any(fnmatchcase(path.name, pattern) for pattern in _ALWAYS_EXCLUDED) or (path / "pyvenv.cfg").exists()
        )
        return path.name in _INCLUDED_DOTFILES or not unwanted

    for folder, folders, files in os.walk(project):
        folders[:] = [name for name in folders if wanted(Path(folder, name))]
        for path in filter(wanted, (Path(folder, name) for name in (*folders, *files))):
            if path.is_symlink():
                raise CommandError(f"{path} is a link; copy what it points to, or list it in tool.trunkline.exclude")
            if path.is_file():
                yield path


def _nuspec(identity: PackageIdentity) -> bytes:
    package = ElementTree.Element("package", xmlns="http://schemas.microsoft.com/packaging/2013/05/nuspec.xsd")
    metadata = ElementTree.SubElement(package, "metadata")
    for key, text in (("id", identity.name), ("version", identity.version), ("description", identity.description)):
        ElementTree.SubElement(metadata, key).text = text
    return bytes(ElementTree.tostring(package, encoding="utf-8", xml_declaration=True))
