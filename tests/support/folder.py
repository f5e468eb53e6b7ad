"""A folder of one's own on a shared deployment."""

import functools
import secrets
import uuid

from testbed.deployment import merge

from .mcp_client import LEGACY, McpClient


class Folder:
    """A new tenant with one folder, and a new app that holds `role` there. `content` is the folder's manifest entry."""

    name = "Shared"

    def __init__(self, deployment, role="Automation User", **content):
        self.deployment = deployment
        self.tenant = f"t{secrets.token_hex(4)}"
        self.app = f"caller-{self.tenant}"
        self.key = str(uuid.uuid4())
        content = merge({"roles": {role: [f"app:{self.app}"]}}, content)
        deployment.apply({"apps": {self.app: deployment.app()}, **self.manifest(**content)})

    def manifest(self, **content):
        return {"tenants": {self.tenant: {"folders": {self.name: {"key": self.key, **content}}}}}

    def apply(self, **content):
        """Add to the folder: `apply(servers={...}, assets={...})`."""
        self.deployment.apply(self.manifest(**content))

    @functools.cached_property
    def token(self):
        return self.deployment.token(self.app)

    def url(self, slug, via=None):
        """A server's URL on the public origin, or on the replica `via`."""
        return f"{(via or self.deployment).url}/{self.deployment.org}/{self.tenant}/agenthub_/mcp/{self.key}/{slug}"

    def client(self, slug, version=LEGACY, *, via=None, token=None, **options):
        return McpClient(self.url(slug, via), token or self.token, version, **options)

    def cli(self, *arguments, **options):
        """Run `trunkline` as the folder's app."""
        env = {"TRUNKLINE_FOLDER_KEY": self.key} | options.pop("env", {})
        return self.deployment.cli(*arguments, **{"app": self.app, "tenant": self.tenant, "env": env} | options)
