"""Sizes past which input is refused. docs/operations.md lists them."""

YAML_BYTES = 1_000_000
YAML_VALUES = 200_000
GROUPS = 5_000
CLASSES = 50
COLUMNS = 5_000
WINDOWS = 30_000

SMALLEST_GROUP = 20
"""By default, smaller groups are left out of what is shown and logged."""
