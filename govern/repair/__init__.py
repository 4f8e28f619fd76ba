"""Repairs: build a challenger from matured rows, and compare it with the champion."""
