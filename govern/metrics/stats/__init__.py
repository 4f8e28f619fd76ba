"""Intervals, fits and curves that the metrics share."""
