"""Intervals and slices."""
