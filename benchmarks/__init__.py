"""Benchmarks. Run each as `python -m benchmarks.NAME`; docs/ holds their current figures."""
