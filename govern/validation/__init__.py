"""Data checks: the built-in ones, and every call to Great Expectations."""
