"""Rewrite what is generated from the code: `python docs/generate.py`. A test fails while any of it is stale."""

import json
import re
from pathlib import Path

from govern.metrics.registry import METRICS
from govern.policy.schema import Policy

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


def policy_schema() -> str:
    schema = Policy.model_json_schema()
    # A rule that overrides an inherited one needs only its name.
    schema["$defs"]["Rule"]["required"] = ["name"]
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=1) + "\n"


def generated() -> dict[Path, str]:
    page = ROOT / "docs" / "metrics.md"
    before, marker, _ = page.read_text().partition("<!-- generated from the registry -->\n")
    return {page: f"{before}{marker}\n{metric_table()}\n", ROOT / "policies" / "policy.schema.json": policy_schema()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
