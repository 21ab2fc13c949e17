"""Matching batch by batch, and merging the parts."""

from detmap._moved import forwarding

__getattr__ = forwarding(__name__)
