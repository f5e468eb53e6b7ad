"""What a job runs, worked out from the catalog."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from trunkline_common.assets import REFERENCE, resolve_assets, uses_mounted
from trunkline_common.catalog import Catalog
from trunkline_common.errors import Reason, Refusal
from trunkline_common.keys import Keyring
from trunkline_common.packages.files import PACKAGE_MISSING
from trunkline_common.resources.base import Resource, Scope
from trunkline_common.resources.kinds.hosted import CodedServer, CommandServer, HostedServer
from trunkline_common.resources.kinds.job_options import JobOptions
from trunkline_common.resources.kinds.places import FolderSpec
from trunkline_common.resources.kinds.processes import PackagedServer, PackageSpec, ProcessSpec, find_package
from trunkline_common.resources.secrets import looks_secret, reveal
from trunkline_runtime.child import CANNOT_START
from trunkline_runtime.process import Limits

from .settings import JobsSettings

COMMAND_NOT_ALLOWED = Reason("command_not_allowed", 502, "The server's command is not in `TRUNKLINE_JOBS_COMMANDS`.")
_SHORTEST_HIDDEN = 6  # blanking every `true` or `42` would ruin a log and hide nothing


@dataclass(frozen=True)
class Recipe:
    """While a server's recipe stays equal, its warm processes stay good."""

    folder: Scope
    name: str
    """The server's slug, or the process's name for a job that is not a server."""
    uid: str
    """Jobs with the same uid share `max_concurrent`."""
    limits: Limits
    command: tuple[str, ...] = field(default=(), repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    package: Resource[PackageSpec] | None = field(default=None, compare=False)
    package_uid: str | None = field(init=False)
    url: str | None = None
    """Where the command listens, if it speaks HTTP and not stdio."""
    max_concurrent: int | None = None
    options: JobOptions = field(default_factory=JobOptions)
    folder_uid: str = ""
    """A new folder with an old one's name gets neither its logs nor its caches."""
    mounted: bool = False
    """Some variable comes from a file, which can change while the catalog does not."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "package_uid", self.package and self.package.uid)  # resources compare by identity

    @property
    def gets_token(self) -> bool:
        """By default only the organization's own packages do, since a command is a third party's code."""
        return self.package is not None if self.options.token is None else self.options.token

    @property
    def runs(self) -> str:
        """For the job's record. Arguments stay out of it, since people put keys in them."""
        return self.package.ref.name if self.package else self.command[0]


class Recipes:
    """Every method raises `Failure` if something that the job needs is missing."""

    def __init__(self, catalog: Catalog, keys: Keyring, settings: JobsSettings, max_message: int) -> None:
        self._catalog, self._keys, self._settings, self._max_message = catalog, keys, settings, max_message

    def for_server(self, server: Resource[HostedServer]) -> Recipe:
        spec, folder, settings = reveal(server, self._keys), server.ref.scope, self._settings
        limits = Limits(
            job=spec.limits.job or settings.job_timeout,
            idle=spec.limits.idle or settings.idle_timeout,
            start=settings.jobs_start_timeout,
            warm=spec.job.warm,
            message=self._max_message,
        )
        bare = Recipe(
            folder, server.ref.name, server.uid, limits, max_concurrent=spec.job.max_concurrent, options=spec.job
        )
        if isinstance(spec, CodedServer):
            process, package = self._process(folder, spec.process)
            entry = _entry(reveal(package, self._keys), spec.entry, server.ref.name)
            recipe = replace(bare, command=tuple(entry.command), url=entry.url, package=package)
            return self._with_env(recipe, entry.env | reveal(process, self._keys).env)
        assert isinstance(spec, CommandServer)
        if spec.command not in settings.jobs_commands:
            allowed = ", ".join(settings.jobs_commands)
            text = f"The command {spec.command} is not allowed. TRUNKLINE_JOBS_COMMANDS lists: {allowed}."
            raise Refusal(COMMAND_NOT_ALLOWED, text)
        return self._with_env(replace(bare, command=(spec.command, *spec.args)), spec.env)

    def for_process(self, folder: Scope, name: str, command: Sequence[str]) -> Recipe:
        """Any command, run in a process's package with its variables."""
        process, package = self._process(folder, name)
        limits = Limits(job=self._settings.job_timeout, message=self._max_message)
        options = JobOptions(token=process.spec.job.token, network=process.spec.job.network)
        recipe = Recipe(folder, process.ref.name, process.uid, limits, tuple(command), package=package, options=options)
        return self._with_env(recipe, reveal(process, self._keys).env)

    def _process(self, folder: Scope, name: str) -> tuple[Resource[ProcessSpec], Resource[PackageSpec]]:
        process = self._catalog.get(ProcessSpec, folder, name)
        if process is None:
            raise Refusal(PACKAGE_MISSING, f"The folder {folder.folder} has no process named {name}.")
        spec = process.spec
        package = find_package(self._catalog, folder, spec.package, spec.version)
        if package is None:
            wanted = f"{spec.package} {spec.version}" if spec.version else spec.package
            raise Refusal(PACKAGE_MISSING, f"The package {wanted} is not published in {folder.folder} or above it.")
        return process, package

    def _with_env(self, recipe: Recipe, declared: dict[str, str]) -> Recipe:
        env, secrets = resolve_assets(declared, recipe.folder, self._catalog, self._keys)
        for name, value in env.items():
            if "\0" in value:
                raise Refusal(CANNOT_START, f"The variable {name} has a NUL character, which no process can be given.")
        references = {found[0]: found[0] for text in declared.values() for found in REFERENCE.finditer(text)}
        assets = resolve_assets(references, recipe.folder, self._catalog, self._keys).values.values()
        suspects = (value for name, value in env.items() if looks_secret(name, value))
        secrets |= {text for text in (*assets, *suspects) if len(text) >= _SHORTEST_HIDDEN}
        parent, _, name = recipe.folder.folder.rpartition("/")
        folder = self._catalog.get(FolderSpec, recipe.folder._replace(folder=parent), name)
        return replace(
            recipe,
            env=env,
            secrets=frozenset(secrets),
            folder_uid=folder.uid if folder else "",
            mounted=uses_mounted(declared, recipe.folder, self._catalog),
        )


def _entry(package: PackageSpec, named: str | None, slug: str) -> PackagedServer:
    servers = package.servers
    if not servers:
        raise Refusal(CANNOT_START, f"{package.name} {package.version} has no mcp.json, so it cannot be a server.")
    only = next(iter(servers)) if len(servers) == 1 else None
    for name in [named] if named else [only, slug, package.main]:
        if name in servers:
            return servers[name]
    text = f"Set the server's entry to one of those in {package.name} {package.version}: {', '.join(servers)}."
    raise Refusal(CANNOT_START, text)
