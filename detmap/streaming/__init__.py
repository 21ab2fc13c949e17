"""Matching batch by batch, and merging the parts."""

from detmap.migrations.moved import forwarding

__getattr__ = forwarding(__name__)
