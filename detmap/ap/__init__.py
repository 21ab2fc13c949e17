"""From true-positive flags to precision envelopes and AP."""

from detmap.migrations.moved import forwarding

__getattr__ = forwarding(__name__)
