"""Finding the server that a command names."""

from typing import Annotated, Any

import typer

from ..errors import CommandError
from .client import ApiClient, chosen_folder, segment

ServerArgument = Annotated[str, typer.Argument(help="A server's slug, or FOLDER/slug.")]


def find_server(api: ApiClient, server: str, folder: str | None) -> dict[str, Any]:
    """Without a folder, the slug must be unique among the caller's."""
    path, _, slug = server.rpartition("/")
    if chosen := path or chosen_folder(folder):
        found: list[dict[str, Any]] = [api.get(f"{api.path_of_folder(chosen)}/servers/{segment(slug)}")]
    else:
        found = [item for item in api.items(f"{api.tenant_path}/servers") if item["name"] == slug]
    if not found:
        raise CommandError(f"none of your folders has a server named {slug}; `trunkline get servers` lists them")
    if len(found) > 1:
        raise CommandError("say which one: " + ", ".join(f"{item['folder']}/{slug}" for item in found))
    return found[0]


def server_address(api: ApiClient, server: str, folder: str | None) -> str:
    """Its path in the API."""
    found = find_server(api, server, folder)
    return f"{api.path_of_folder(found['folder'])}/servers/{found['name']}"
