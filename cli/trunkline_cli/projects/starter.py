"""The files that `trunkline init` writes."""

import json

_PYPROJECT = """\
[project]
name = "{name}"
version = "0.1.0"
description = "An MCP server"
requires-python = ">=3.11"
dependencies = ["mcp>=2.3,<3"]
"""
_SERVER = '''\
from mcp.server.mcpserver import MCPServer

server = MCPServer("{name}")


@server.tool()
def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


if __name__ == "__main__":
    server.run()
'''
_FUNCTION_PYPROJECT = """\
[project]
name = "{name}"
version = "0.1.0"
requires-python = ">=3.11"
dependencies = []

[tool.trunkline.functions]
add = "main.py:add"
"""
_FUNCTION = '''\
def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b
'''


def starter_files(name: str, function: bool) -> dict[str, str]:
    if function:
        return {"pyproject.toml": _FUNCTION_PYPROJECT.format(name=name), "main.py": _FUNCTION}
    config = {"servers": {name: {"type": "stdio", "command": "python", "args": ["server.py"]}}}
    return {
        "pyproject.toml": _PYPROJECT.format(name=name),
        "server.py": _SERVER.format(name=name),
        "mcp.json": json.dumps(config, indent=2) + "\n",
    }
