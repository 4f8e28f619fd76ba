"""The metrics, one function each."""
