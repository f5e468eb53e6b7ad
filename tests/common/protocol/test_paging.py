import pytest
from msgspec import Raw

from trunkline_common.base.errors import Failure
from trunkline_common.protocol.paging import ListBudget, Pager


def walk(page_at, pager=None):
    """The cursors that were asked for, and the reason why the walk failed."""
    asked, pager = [], pager or Pager()
    try:
        for params in pager:
            asked.append(params.get("cursor"))
            pager.read(page_at(len(asked)))
    except Failure as failure:
        return asked, failure.reason.name
    return asked, None


@pytest.mark.parametrize("last", [{}, {"nextCursor": None}, {"nextCursor": Raw(b'""')}, {"nextCursor": "1"}])
def test_a_list_ends_at_no_cursor_or_one_that_came_before(last):
    assert walk(lambda n: {"tools": [], **({"nextCursor": str(n)} if n < 3 else last)}) == ([None, "1", "2"], None)


@pytest.mark.parametrize(
    ("page", "pages_read"),
    [
        ({"tools": []}, 1000),
        ({"tools": [{}] * 5000}, 5),
        ({"tools": Raw(b"[%b1]" % (b"1," * 30_000))}, 1),
        ({"tools": Raw(b"[[%b1]]" % (b"1," * 2**20))}, 1),
        ({"tools": [{"description": "x" * 2**22}]}, 8),
        ({"tools": [], "_meta": "x" * 2**22}, 8),
    ],
)
def test_an_endless_list_is_refused_and_never_cut_short(page, pages_read):
    asked, reason = walk(lambda n: page | {"nextCursor": str(n)})
    assert (len(asked), reason) == (pages_read, "reply_too_large")


def test_merged_lists_share_one_limit():
    budget = ListBudget()
    reasons = [walk(lambda _: {"tools": [{}] * 8000}, Pager(budget=budget))[1] for _ in range(3)]
    assert reasons == [None, None, "reply_too_large"]
