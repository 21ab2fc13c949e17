"""From true-positive flags to precision envelopes and AP."""

from detmap._moved import forwarding

__getattr__ = forwarding(__name__)
