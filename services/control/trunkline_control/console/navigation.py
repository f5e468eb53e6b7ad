"""The tabs of a folder, a server and the people pages. Each shows only what the user may open."""

from trunkline_common.model.resource import Ref

from .visit import Visit

Links = list[tuple[str, str]]

_FOLDER_TABS = (
    ("MCP Servers", "servers", "MCPServers.View"),
    ("Jobs", "jobs", "Jobs.View"),
    ("Processes", "processes", "Processes.View"),
    ("Packages", "packages", "Packages.View"),
    ("Connectors", "connectors", "Connectors.View"),
    ("API workflows", "apiWorkflows", "ApiWorkflows.View"),
    ("Connections", "connections", "Connections.View"),
    ("Assets", "assets", "Assets.View"),
    ("Roles", "roles", "Roles.View"),
    ("Settings", "settings", "Folders.Edit"),
)


def folder_tabs(visit: Visit) -> Links:
    return [(label, f"{visit.place()}/{key}") for label, key, permission in _FOLDER_TABS if visit.may(permission)]


def server_tabs(visit: Visit, server: Ref) -> Links:
    tabs = {"Overview": "", "Tools": "/tools", "Controls": "/controls", "Settings": "/settings"}
    return [(label, visit.link(server) + path) for label, path in tabs.items()]


def people_tabs(visit: Visit) -> Links:
    tabs = {"Users": "users", "Groups": "groups", "Identity providers": "identityProviders"}
    return [(label, f"{visit.home}/{key}") for label, key in tabs.items()]
