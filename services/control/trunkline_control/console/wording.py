"""How values read on a page."""

import json
import re
import shlex
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment
from markupsafe import Markup, escape

from trunkline_common.base.units import format_duration, format_size

from . import navigation
from .forms.fields import spell
from .forms.shape import label_of, mapping, sequence

_LONGEST = 200_000


def ticks(text: str) -> Markup:
    """Text from this project's own descriptions, with what stands in backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def sentence(text: str) -> str:
    return text and text[0].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def moment(value: float | datetime, form: str = "%Y-%m-%d %H:%M") -> Markup:
    time = value if isinstance(value, datetime) else datetime.fromtimestamp(value, UTC)
    return Markup('<time datetime="{}" title="UTC">{}</time>').format(time.isoformat(), time.strftime(form))


def millis(value: float) -> str:
    for unit, size in (("min", 60_000), ("s", 1000)):
        if value >= size:
            return f"{value / size:,.1f} {unit}"
    return f"{value:.1f} ms" if 0 < value < 10 else f"{value:.0f} ms"


def yes_no(option: Any) -> str:
    return ("Yes" if option else "No") if isinstance(option, bool) else spell(option)


def brief(value: Any) -> str:
    """A spec's value in a table cell."""
    if isinstance(value, list | dict):
        return ", ".join(map(brief, value))
    return "" if value is None else yes_no(value)


def clipped(value: object) -> str:
    """A browser freezes on laying out megabytes of text."""
    text = str(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n… and {len(text) - _LONGEST:,} more characters"


def pretty(value: object, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=indent is None)


def who(principal: str | None) -> str:
    return (principal or "").removeprefix("user:")


def type_label(name: str) -> str:
    return label_of(name).replace(" ", "-")


def teach(environment: Environment) -> None:
    environment.globals.update(spell=spell, yes_no=yes_no, navigation=navigation)
    environment.filters.update(
        {
            function.__name__: function
            for function in (ticks, sentence, moment, millis, brief, clipped, pretty, who, type_label)
        },
        mapping=mapping,
        sequence=sequence,
        label=label_of,
        shell=shlex.quote,
        size=format_size,
        duration=format_duration,
        count_of="{:,.0f}".format,
    )
