"""Files and databases, opened as tables."""
