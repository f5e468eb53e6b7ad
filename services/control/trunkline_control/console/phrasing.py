"""The words of a form, where the schema's own are written for the manifest's reference and not for a person."""

from typing import Any

from .forms.shape import Shape

ADVANCED = ("limits", "job", "key", "entry", "timeout")
"""Keys that a form folds away."""

_ASSET_HELP = "Stored encrypted. A value may use an asset, as `%ASSETS/Name%`."

# By the end of a field's path, which starts with the kind or the server's type. The longest match wins.
_WORDS: dict[str, dict[str, Any]] = {
    "description": {"help": ""},
    "remote.url": {"hint": "https://docs.example.com/mcp"},
    "headers": {"noun": "header", "help": f"Sent with every request. {_ASSET_HELP}"},
    "env": {"label": "Environment variables", "noun": "variable", "help": _ASSET_HELP},
    "command.command": {"hint": "uvx", "help": "`uvx` for a package from PyPI, or `npx` for one from npm."},
    "args": {"label": "Arguments", "noun": "argument", "help": "One in each box, the package among them. No secrets."},
    "coded.process": {"help": "Made on the folder's Processes tab, from a published package."},
    "limits": {"label": "Time limits", "help": "Such as `30s` or `5m`. A blank one is the platform's."},
    "limits.call": {"label": "One call", "help": ""},
    "limits.job": {"label": "One job", "help": ""},
    "limits.idle": {"label": "An idle session", "help": ""},
    "job": {"label": "Jobs", "help": ""},
    "job.warm": {"label": "Kept warm"},
    "job.maxConcurrent": {"label": "At most at once", "hint": "No limit"},
    "process.version": {"hint": "Latest", "help": "Leave it blank to follow the version published last."},
    "asset.text": {"multiline": True, "help": ""},
    "asset.secret": {"multiline": True, "help": "Stored encrypted, and never shown again."},
    "asset.credential": {"help": "Used as `username:password`."},
    "admin": {"label": "Administrator"},
    "user.password": {"help": "At least 8 characters. A user of an identity provider needs none."},
    "group.members": {"noun": "member"},
    "redirectUris": {"noun": "redirect URI"},
    "scopes": {"noun": "scope"},
    "callbackDomains": {"noun": "domain"},
    "callbackSchemes": {"noun": "scheme"},
    "passwordLogin": {"label": "Allow passwords", "help": "Without them, users sign in through an identity provider."},
    "policyOverrides": {"label": "Exceptions", "noun": "exception", "key_hint": "user:NAME or group:NAME"},
    "mcp-dynamic-clients": {"label": "Allow MCP dynamic clients"},
    "require-resource": {"label": "Refuse tenant-wide grants"},
    "folder.key": {"label": "Folder key"},
}


def rephrase(shape: Shape, *path: str) -> None:
    for name, inner in shape.fields.items():
        steps = (*path, name)
        endings = (".".join(steps[start:]) for start in range(len(steps)))
        for attribute, value in next((_WORDS[ending] for ending in endings if ending in _WORDS), {}).items():
            setattr(inner, attribute, value)
        rephrase(inner.item or inner, *steps)
