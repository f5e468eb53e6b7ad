import pytest

from testbed.deployment import Up
from tests.support.checks import assert_failure
from tests.support.folder import Folder
from tests.support.mcp_client import MODERN
from tests.support.upstream import Upstream


async def header(call):
    return call.headers["x-key"]


@pytest.fixture(scope="module")
def mounts(tmp_path_factory):
    root = tmp_path_factory.mktemp("assets")
    for org in ("acme", "other"):
        (root / org).mkdir()
    return root


@pytest.fixture(scope="module")
def folder(mounts):
    with Up(env={"TRUNKLINE_ASSETS_DIR": str(mounts)}) as up, Upstream(tools={"header": header}) as upstream:
        server = upstream.spec | {"headers": {"X-Key": "key %ASSETS/Key%"}}
        yield Folder(up, assets={"Key": {"mounted": "docs.key"}}, servers={"mock": server})


async def test_each_call_reads_the_file_as_people_save_it(folder, mounts):
    async with folder.client("mock", MODERN) as client:
        for content, wanted in ((b"first", "first"), (b"second\n", "second"), (b"\xef\xbb\xbfthird\r\n", "third")):
            (mounts / "acme/docs.key").write_bytes(content)
            assert (await client.call("header")).text == f"key {wanted}"


@pytest.mark.parametrize(
    ("content", "why"),
    [(None, "no such file"), (b"\xff\xfek", "UTF-8"), (b"k" * 70_000, "64 KiB")],
    ids=["missing", "binary", "large"],
)
async def test_an_unusable_file_is_named_and_another_organizations_is_not_used(folder, mounts, content, why):
    (mounts / "other/docs.key").write_text("theirs")
    (mounts / "acme/docs.key").unlink(missing_ok=True)
    if content:
        (mounts / "acme/docs.key").write_bytes(content)
    async with folder.client("mock", MODERN) as client:
        reply = await client.call("header")
    assert_failure(reply, "asset_unreadable")
    assert why in reply.error["message"] and str(mounts) not in reply.error["message"]


@pytest.mark.parametrize("name", ["../other/docs.key", "..", "/docs.key", "docs.key\n"])
def test_a_name_cannot_leave_the_organizations_folder(folder, name):
    with pytest.raises(AssertionError, match="mounted"):
        folder.apply(assets={"Bad": {"mounted": name}})
