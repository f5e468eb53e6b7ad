"""The gateway checks headers itself, because the SDK takes a second to import. The two must agree."""

import itertools
import json

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request, encode_header_value

from tests.support.mcp_client import META, MODERN
from trunkline_common.base.errors import Failure
from trunkline_gateway import inbound

METAS = [
    {},
    {META + "protocolVersion": MODERN},
    {META + "protocolVersion": MODERN, META + "clientCapabilities": {}},
    {META + "protocolVersion": "2025-11-25", META + "clientCapabilities": {}},
    {META + "protocolVersion": None, META + "clientCapabilities": {}},
]
METHODS = ["tools/call", "resources/read", "prompts/get", "tools/list"]
NAMES = ["echo", "żółć", " padded ", "=?base64?ZWNobw==?="]
NAME_HEADERS = [None, "echo", "Echo", "=?base64?ZWNobw?=", "=?base64?/w==?=", *map(encode_header_value, NAMES)]


def ours(body, headers):
    try:
        inbound.check_headers(inbound.split(json.dumps(body).encode(), MODERN, 200), headers)
    except Failure as failure:
        return failure.reason.code
    return None


def test_every_combination_is_judged_as_the_sdk_judges_it():
    seen = set()
    for meta, method, name, *given in itertools.product(METAS, METHODS, NAMES, [None, *METHODS], NAME_HEADERS):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": name, "uri": name, "_meta": meta}}
        mirrored = {key: value for key, value in zip(("mcp-method", "mcp-name"), given, strict=True) if value}
        headers = {"mcp-protocol-version": MODERN, **mirrored}
        verdict = classify_inbound_request(body, headers=headers)
        expected = verdict.code if isinstance(verdict, InboundLadderRejection) else None
        assert ours(body, headers) == expected, (body, headers)
        seen.add(expected)
    assert seen == {None, -32602, -32020}
