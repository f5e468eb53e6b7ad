"""The audit trail as a file, read a page at a time."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable
from typing import Literal

from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node

from .query import AuditEntry, AuditFilter, AuditPage, search

ExportFormat = Literal["csv", "jsonl"]
MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}
_PAGE = 500
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one, quoted or not.
_FORMULA = re.compile(r"""^(?=[\t\r])|(?:^|[;\t\r\n])(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])""")


async def export(node: Node, caller: Caller, org: str, wanted: AuditFilter, format: ExportFormat) -> AsyncIterator[str]:
    """Raises before the first piece if the caller may not read the trail."""

    async def pieces(page: AuditPage) -> AsyncIterator[str]:
        if format == "csv":  # the mark makes spreadsheets read UTF-8
            yield "\ufeff" + _csv([[field.alias for field in AuditEntry.model_fields.values()]])
        while True:
            if format == "csv":
                yield _csv(entry.model_dump(mode="json").values() for entry in page.items)
            else:
                yield "".join(entry.model_dump_json() + "\n" for entry in page.items)
            if page.next is None:
                return
            page = await search(node, caller, org, wanted, _PAGE, page.next)

    return pieces(await search(node, caller, org, wanted, _PAGE))


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """Callers choose tool names, and a spreadsheet would run one that looks like a formula."""
    return _FORMULA.sub("\\g<0>'", cell) if isinstance(cell, str) else cell
