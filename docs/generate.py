"""Rewrite what is generated from the code: `python docs/generate.py`. A test fails while any of it is stale."""

import re
from pathlib import Path

from govern.metrics.registry import METRICS

ROOT = Path(__file__).parents[1]


def metric_table() -> str:
    lines = ["| Metric | Definition | 95% interval |", "| --- | --- | --- |"]
    for metric in METRICS.values():
        if not metric.name.startswith("estimated_") or metric.name.startswith("estimated_prevalence"):
            lines.append(f"| `{metric.name}` | {metric.definition} | {metric.interval or 'none'} |")
    estimated = [
        name.removeprefix("estimated_")
        for name in METRICS
        if re.fullmatch(r"estimated_.*(?<!_shift)(?<!prevalence)", name)
    ]
    return "\n".join(lines) + f"\n\nEstimated without outcomes: {', '.join(f'`{name}`' for name in estimated)}."


def generated() -> dict[Path, str]:
    page = ROOT / "docs" / "metrics.md"
    before, marker, _ = page.read_text().partition("<!-- generated from the registry -->\n")
    return {page: f"{before}{marker}\n{metric_table()}\n"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
