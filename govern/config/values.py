"""Values as people write them: `15%`, `60 days`, one name or a list of names."""

import math
import re
import unicodedata
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, ValidationInfo

# A month is its longest, so that "final after 1 month" is never early.
DAYS = {
    "second": 1 / 86_400,
    "minute": 1 / 1_440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 31,
    "quarter": 92,
    "year": 365.25,
}
# "m" is left out, since it could be a minute or a month.
ABBREVIATIONS = {"s": "second", "h": "hour", "d": "day", "w": "week", "q": "quarter", "y": "year"}
MOST_DAYS = 36_525


def number(value: Any) -> float:
    text = str(value).strip()
    try:
        parsed = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise ValueError(f"'{value}' is not a number such as 0.15 or 15%")
    return parsed


def duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) *([a-z]+?)s?", str(value).strip().lower())
    if match:
        unit = ABBREVIATIONS.get(match[2], match[2])
        if unit in DAYS:
            days = float(match[1]) * DAYS[unit]
            if days <= MOST_DAYS:
                return timedelta(days=int(days) if unit == "year" else days)
    raise ValueError(f"'{value}' is not a length of time such as '60 days' or '2 years'")


def in_days(length: timedelta) -> str:
    days = length / timedelta(days=1)
    unit = "day" if days == 1 else "days"
    return f"{days:.10g} {unit}"


def label(value: Any) -> str:
    """One spelling for a label that YAML or Python may hand over as text, a boolean or a number."""
    if isinstance(value, dict | list) or value is None:
        raise ValueError("should be one value")
    text = unicodedata.normalize("NFC", str(value).strip())
    if type(value).__name__ == "bool":  # by name, so that NumPy's counts too
        return text.lower()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def beside_file(path: Path | str, info: ValidationInfo) -> Path:
    base = (info.context or {}).get("base", Path.cwd())
    return (base / Path(path).expanduser()).absolute()


Number = Annotated[float, BeforeValidator(number, json_schema_input_type=float | str)]
Share = Annotated[float, Field(gt=0, le=1), BeforeValidator(number, json_schema_input_type=float | str)]
Duration = Annotated[timedelta, BeforeValidator(duration, json_schema_input_type=str), PlainSerializer(in_days)]
Label = Annotated[str, BeforeValidator(label, json_schema_input_type=str | bool | float)]
Labels = Annotated[tuple[Label, ...], BeforeValidator(listed, json_schema_input_type=Label | list[Label])]
FilePath = Annotated[Path, AfterValidator(beside_file)]
