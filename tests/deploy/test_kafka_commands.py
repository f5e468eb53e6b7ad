import re
import subprocess
from pathlib import Path

import yaml

from testbed.cluster import SERVICES
from testbed.process import clean_environment
from testbed.replica import TRUNKLINE
from trunkline_common.protocol.events import Envelope


def kafka(*arguments, **env):
    command = [*TRUNKLINE, "kafka", *arguments]
    return subprocess.run(command, env=clean_environment() | env, capture_output=True, text=True, check=True).stdout


def test_the_plan_follows_the_prefix_and_keeps_services_apart():
    printed = kafka("plan", TRUNKLINE_KAFKA_PREFIX="mcp")
    assert re.search(r"^mcp.audit +8 +3 +7d ", printed, re.M) and re.search(r"^mcp.presence +1 +3 +15m ", printed, re.M)
    assert set(re.findall(r"^User:mcp-(\w+)", printed, re.M)) == {*SERVICES, "operator"}
    assert re.findall(r"^User:mcp-(\w+) +topic +mcp.calls +.*Read", printed, re.M) == ["dispatcher"]


def test_services_that_share_a_principal_get_each_acl_once():
    acls = yaml.safe_load(kafka("plan", "--principal", "User:shared", "-o", "yaml"))["acls"]
    assert {acl["principal"] for acl in acls} == {"User:shared"}
    assert len({acl["name"] for acl in acls}) == len(acls)


def test_the_asyncapi_document_is_true():
    printed = kafka("asyncapi")
    saved = Path(__file__).parents[2].joinpath("docs/asyncapi.yaml").read_text()
    assert saved == printed, "run: trunkline kafka asyncapi > docs/asyncapi.yaml"
    document = yaml.safe_load(printed)
    assert {event.__name__ for event in Envelope.__subclasses__()} <= document["components"]["messages"].keys()
    for reference in re.findall(r"\$ref: '#/(.+)'", printed):
        *path, name = reference.split("/")
        assert name in (document[path[0]][path[1]] if path[1:] else document[path[0]])
