import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trunkline_common.base.secret_texts import evident_secrets, possible_secrets
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.redaction import Redactor

SECRETS = st.text(st.characters(codec="utf-8"), max_size=6).map(lambda text: f"Key9{text}9yeK")
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(SECRETS, DOCUMENTS, st.booleans())
def test_a_secret_goes_however_json_spells_it_and_the_rest_stays(secret, rest, ascii_only):
    def dump(text):
        nested = json.dumps({"k": text}, ensure_ascii=not ascii_only)
        return json.dumps([rest, {text: f"<{text}>"}, nested], ensure_ascii=ascii_only).replace("/", r"\/").encode()

    assert json.loads(Redactor([secret]).json(dump(secret))) == json.loads(dump("********"))


@given(st.text('"\\u0a1 ', max_size=30))
def test_text_that_is_not_json_is_left_alone(text):
    assert Redactor(["a-long-secret"]).json(text.encode()) == text.encode()


@pytest.mark.parametrize("padding", ["", "x" * 300_000], ids=["small", "large"])
async def test_ids_numbers_and_escapes_survive(padding):
    result = r'["\nothing-here",123456789,1234567890,1e999,"\u006eothing-here","%s"]' % padding  # noqa: UP031
    message = Message(b'{"id":123456789,"result":%s}' % result.encode())
    masked = await Redactor(["nothing-here", "123456789"]).message(message)
    assert (
        masked.raw.decode()
        == rf'{{"id":123456789,"result":["\nothing-here","********",1234567890,1e999,"********","{padding}"]}}'
    )


async def test_a_message_without_a_secret_is_not_rebuilt():
    message = Message(rb'{"id":1, "result":"caf\u00e9 1234567"}')
    assert await Redactor(["a-long-secret", "1234567"]).message(message) is message


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PGPASS", "hunterhunter", "hunterhunter"),
        ("", "postgresql://app:p%40ssw0rd@db/shop", "p@ssw0rd"),
        ("--from", "git+https://hunterhunter@a.test/x", "hunterhunter"),
        ("DB", "Server=db;Password=hunterhunter;Port=1", "hunterhunter"),
        ("--header", "Authorization: Bearer hunterhunter", "hunterhunter"),
        ("--config", '{"apiKey": "hunterhunter"}', "hunterhunter"),
        ("Authorization", "hunterhunter", "hunterhunter"),
        ("WORKSPACE_KEY", "hunterhunter", "hunterhunter"),
        ("Cookie", "a=b; sid=hunter2hunter2", "hunter2hunter2"),
    ],
)
def test_a_secret_is_found_inside_a_value(name, value, secret):
    assert secret in evident_secrets(name, value)


@pytest.mark.parametrize("name", ["GIT_AUTHOR_NAME", "--author", "JIRA_PROJECT_KEY", "--space-key"])
def test_a_name_that_only_resembles_a_secrets_leaves_results_whole(name):
    assert evident_secrets(name, "PLATFORM") == set()


@pytest.mark.parametrize("value", ["true", "8080", "production", "2025-11-25", "application/json", "%ASSETS/Some Key%"])
def test_a_trivial_value_is_not_searched_for(value):
    assert possible_secrets(value) == set()
