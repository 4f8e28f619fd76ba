"""Rows condensed to what can be stored and pooled."""
