"""Real clients on `mcp` 1.x, which close their session at any HTTP error."""

import json
import subprocess
from pathlib import Path

import pytest

from testbed.agent_frameworks import frameworks_python
from testbed.process import clean_environment

CLIENT = Path(__file__).with_name("agent_client.py")
WORKS = {"text": "hello"}
NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


@pytest.fixture(params=["mcp", "openai-agents", "langchain"])
def call(request, local, upstream):
    """Calls a tool of the server `mock`, always in one session of the framework."""
    controls = {"rules": [{"tools": ["big"], "effect": "deny"}], "limits": {"call": "2s"}}
    local.serve(mock=upstream.spec | controls | {"rateLimit": {"calls": 3, "per": "1h"}})
    command = [frameworks_python(), "-I", CLIENT, request.param, local.url("mock"), local.token]
    env = clean_environment() | NO_TRACING | {"no_proxy": "*"}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:

        def call(tool):
            print(tool, file=client.stdin, flush=True)
            answer = client.stdout.readline()
            assert answer, "the client died"
            return json.loads(answer)

        yield call
    assert client.returncode == 0


def test_a_client_reads_why_its_call_failed_and_calls_again_in_the_same_session(call, local, upstream):
    """Some frameworks show only the message, so that must say why too."""
    denied = call("big")
    assert (denied["reason"], denied["outcome"]) == ("tool_denied", "not_started")
    assert "rules do not let" in denied["message"]
    assert call("echo") == WORKS

    timed_out = call("hang")
    assert (timed_out["reason"], timed_out["outcome"]) == ("call_timeout", "unknown")
    assert "call limit of 2s" in timed_out["message"]
    assert call("echo") == WORKS

    limited = call("echo")
    assert (limited["reason"], limited["outcome"]) == ("rate_limited", "not_started")
    assert f"Try again in {limited['retryAfter']} s" in limited["message"]
    local.serve(mock=upstream.spec | {"rateLimit": {"calls": 10, "per": "1h"}})
    assert call("echo") == WORKS

    assert sum(seen.message.get("method") == "initialize" for seen in upstream.requests) == 1
