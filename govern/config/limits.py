"""Sizes past which input is refused. docs/configuration.md lists them."""

YAML_BYTES = 1_000_000
YAML_VALUES = 200_000
GROUPS = 5_000
CLASSES = 50
COLUMNS = 5_000
WINDOWS = 10_000
