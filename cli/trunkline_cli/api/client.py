"""The management API, as client commands use it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import quote

import typer

from trunkline_common.net.clients import cli_client

from ..errors import CommandError
from ..output import printable
from .credentials import Credentials, header_safe, setting

if TYPE_CHECKING:
    import httpx

FolderOption = Annotated[
    str | None,
    typer.Option("--folder", help="A folder's path or key. Default: TRUNKLINE_FOLDER_KEY, _PATH, or your only folder."),
]


class ApiError(CommandError):
    def __init__(self, response: "httpx.Response") -> None:
        self.status = response.status_code
        try:
            error = response.json()["error"]
            self.reason, text = error.get("reason") or error["data"]["reason"], error["message"]
        except (ValueError, LookupError, TypeError, AttributeError):
            self.reason, text = None, f"{response.url} answered {self.status} {response.reason_phrase}"
        super().__init__(printable(text))


def segment(name: str) -> str:
    """A name as one step of a URL's path."""
    if name in ("", ".", "..") or "/" in name:
        raise CommandError(f"{name!r} is not a name")
    return quote(name, safe="")


def chosen_folder(option: str | None) -> str | None:
    return option or setting("FOLDER_KEY") or setting("FOLDER_PATH")


class ApiClient:
    def __init__(self, credentials: Credentials | None = None) -> None:
        self.credentials = credentials or Credentials.load()
        self.org_path = f"/orgs/{segment(self.credentials.org)}"
        self.tenant_path = f"{self.org_path}/tenants/{segment(self.credentials.tenant)}"
        self._http = cli_client(timeout=300, connect=10, base_url=f"{self.credentials.origin}/api/v1")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @contextmanager
    def stream(self, method: str, path: str, check: bool = True, **options: Any) -> "Iterator[httpx.Response]":
        """A response whose body is not yet read. `path` is below /api/v1, or a whole URL. A 401 renews the token."""
        import httpx

        headers = options.pop("headers", {})
        try:
            for last_try in (False, True):
                authorization = {"authorization": f"Bearer {header_safe(self.credentials.token(refresh=last_try))}"}
                with self._http.stream(method, path, headers=headers | authorization, **options) as response:
                    if response.status_code == 401 and not last_try:
                        continue
                    if check and not response.is_success:
                        response.read()
                        raise ApiError(response)
                    yield response
                    return
        except httpx.HTTPError as error:
            raise CommandError(f"cannot reach {self.credentials.origin}: {error or type(error).__name__}") from None

    def request(self, method: str, path: str, **options: Any) -> "httpx.Response":
        with self.stream(method, path, **options) as response:
            response.read()
            return response

    def get(self, path: str, **params: Any) -> Any:
        response = self.request("GET", path, params={key: value for key, value in params.items() if value is not None})
        try:
            return response.json()
        except ValueError:
            raise CommandError(f"{self.credentials.origin} does not answer as Trunkline does") from None

    def spec_at(self, path: str) -> dict[str, Any] | None:
        """The keys of a resource, if it exists."""
        try:
            return dict(self.get(path)["spec"])
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def items(self, path: str) -> list[dict[str, Any]]:
        """Every page of a list of resources."""
        found: list[dict[str, Any]] = []
        while True:
            page = self.get(path, offset=len(found))
            found += page["items"]
            if not page["items"] or len(found) >= page["total"]:
                return found

    def path_of_folder(self, key_or_path: str) -> str:
        return f"{self.tenant_path}/folders/{segment(key_or_path.strip('/').replace('/', ':'))}"

    def folder(self, option: str | None = None) -> dict[str, Any]:
        if chosen := chosen_folder(option):
            folder: dict[str, Any] = self.get(self.path_of_folder(chosen))
            return folder
        folders = self.items(f"{self.tenant_path}/folders")
        if len(folders) != 1:
            paths = ", ".join(folder["path"] for folder in folders[:20]) or "none"
            raise CommandError(f"name a folder with --folder or TRUNKLINE_FOLDER_PATH; you have: {paths}")
        return folders[0]

    def folder_path(self, option: str | None) -> str:
        return self.path_of_folder(chosen_folder(option) or self.folder()["key"])
