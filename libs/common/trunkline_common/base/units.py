"""Durations, sizes and cores as people write them in settings and manifests."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, PlainSerializer, TypeAdapter

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `1.5m` or `1h30m`."""
    text = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("must be a duration such as 500ms, 30s, 2m, 1h or 7d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    unit = next((name for name in "dhm" if seconds and seconds % _UNITS[name] == 0), "s")
    return f"{seconds / _UNITS[unit]:.10g}{unit}"


def format_size(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ").replace(".0 ", " ")


def _duration(value: object) -> object:
    return parse_duration(str(value)) if isinstance(value, str | bool) else value


def _in_range(seconds: float) -> float:
    """Beyond these, `format_duration` would write an exponent, which nothing reads back."""
    if not _UNITS["ms"] <= seconds <= 36500 * _UNITS["d"]:
        raise ValueError("must be from 1ms to 36500d")
    return seconds


def _size(value: object) -> int:
    """Kubernetes writes `Mi` for `MiB`."""
    spelled = f"{value}B" if isinstance(value, str) and value.endswith("i") else value
    return int(TypeAdapter(ByteSize).validate_python(spelled))


def _cores(value: object) -> object:
    return int(value[:-1]) / 1000 if isinstance(value, str) and re.fullmatch(r"\d{1,9}m", value) else value


Seconds = Annotated[
    float,
    Field(gt=0, allow_inf_nan=False),
    BeforeValidator(_duration, json_schema_input_type=str | float),
    AfterValidator(_in_range),
    PlainSerializer(format_duration, return_type=str),
]
Size = Annotated[int, Field(gt=0), BeforeValidator(_size)]
Cores = Annotated[
    float, Field(ge=0.001, allow_inf_nan=False), BeforeValidator(_cores, json_schema_input_type=str | float)
]
