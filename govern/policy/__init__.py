"""The policy language, and judging evidence under it. Only `load` reads files."""
