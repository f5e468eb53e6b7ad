"""Packages with entry points: made by `trunkline pack`, by `uipath pack`, or badly."""

import json

import pytest

from tests.jobs.hosting import Hosting, package_entries, zipped
from tests.relay.uipath_cli import Project
from tests.support.official import official_client

from .conftest import tools_for

PYPROJECT = """\
[project]
name = "app"
version = "1.0.0"
description = "Greets people"
authors = [{name = "Tests"}]
requires-python = ">=3.11"
dependencies = %s
"""
FUNCTIONS = '[tool.trunkline.functions]\nmain = "main.py:main"\n'
WITH_PYDANTIC = """\
from humanize import intcomma
from pydantic import BaseModel, Field

class Order(BaseModel):
    unit_price: int = Field(gt=0, alias="unitPrice", description="In cents")

class Bill(BaseModel):
    grand_total: str = Field(serialization_alias="grandTotal")

async def main(order: Order) -> Bill:
    return Bill(grand_total=intcomma(order.unit_price * 1000))
"""
FOR_UIPATH = """\
from dataclasses import dataclass
from typing import Optional

@dataclass
class Input:
    name: str
    times: Optional[int] = 1

@dataclass
class Output:
    greeting: str
    note: Optional[str]

def main(input: Input) -> Output:
    return Output(f"hello {input.name}" * input.times, None)
"""


def write(project, files):
    for name, text in files.items():
        project.joinpath(name).write_text(text)


async def publish_and_call(up, source, package, arguments):
    """The tool as the official client lists it, and what it gets from a call."""
    tools = {"type": "platform", "tools": tools_for("main")}
    folder = Hosting(up, processes={"main": {"package": package}}, servers={"tools": tools})
    folder.cli("publish", source)
    async with official_client(folder.url("tools"), folder.token) as client:
        (tool,) = (await client.list_tools()).tools
        return tool, (await client.call_tool("main", arguments)).structured_content


async def test_a_new_function_project_runs_and_always_packs_the_same(up, tmp_path):
    project = tmp_path / "sums"
    up.cli("init", "--function", project)
    packed = project / "dist/sums.0.1.0.nupkg"
    assert len({up.cli("pack", project) and packed.read_bytes() for _ in range(2)}) == 1
    tool, output = await publish_and_call(up, packed, "sums", {"a": 1, "b": 2.5})
    assert (tool.description, output) == ("Add two numbers.", {"result": 3.5})


async def test_hints_are_read_with_the_projects_dependencies(up, tmp_path):
    write(tmp_path, {"pyproject.toml": PYPROJECT % '["humanize", "pydantic"]' + FUNCTIONS, "main.py": WITH_PYDANTIC})
    tool, output = await publish_and_call(up, tmp_path, "app", {"unitPrice": 5})
    price = tool.input_schema["properties"]["unitPrice"]
    assert (price["exclusiveMinimum"], price["description"], output) == (0, "In cents", {"grandTotal": "5,000"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["main.py", "pyproject.toml"]


async def test_a_function_package_made_by_uipath_pack_runs(up, tmp_path):
    config = json.dumps({"functions": {"main": "main.py:main"}})
    with Project(tmp_path, f"{up.url}/{up.org}/default") as project:
        for name in ("mcp.json", "server.py"):
            project.folder.joinpath(name).unlink()
        write(project.folder, {"pyproject.toml": PYPROJECT % "[]", "main.py": FOR_UIPATH, "uipath.json": config})
        for step in ("init", "pack"):
            project.finish(step, UIPATH_ACCESS_TOKEN="unused")
    tool, output = await publish_and_call(up, project.folder / ".uipath/app.1.0.0.nupkg", "app", {"name": "you"})
    assert (tool.description, tool.input_schema["required"]) == ("Greets people", ["name"])
    assert output == {"greeting": "hello you", "note": None}


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def main(text): pass", "main.py:main: TypeError: the parameter text has no type hint"),
        ("import absent", "No module named 'absent'"),
        ("import socket\ndef main(a: int, b: socket.socket): pass", "socket.socket"),
    ],
)
def test_pack_says_what_is_wrong_with_a_function(up, tmp_path, source, complaint):
    write(tmp_path, {"pyproject.toml": PYPROJECT % "[]" + FUNCTIONS, "main.py": source})
    done = up.cli("pack", tmp_path, check=False)
    assert done.returncode == 1 and complaint in done.stderr and "Traceback" not in done.stderr


def entry(**fields):
    return json.dumps({"entryPoints": [{"filePath": "main", **fields}]})


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ("{", "is not JSON"),
        ('{"entryPoints": 3}', "a list of objects"),
        ("[" * 5000, "nested more than 64 deep"),
        (entry(function="rm -rf"), "FILE.py:NAME"),
        (entry(input={"type": "object", "required": "a"}), "a bad schema for main's input"),
        (entry(input={"type": "object", "$ref": "http://127.0.0.1:9/schema"}), "$ref that leads outside"),
    ],
    ids=["syntax", "shape", "depth", "function", "schema", "reference"],
)
def test_bad_entry_points_are_refused_when_published(local, document, complaint):
    response = local.upload(zipped(package_entries({"entry-points.json": document}, "bad")))
    assert response.status_code == 422 and complaint in response.text
