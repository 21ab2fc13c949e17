"""Each protocol is a frozen value that the one engine reads."""

from detmap.protocols.rules import Protocol
from detmap.protocols.standard import get_protocol

__all__ = ["Protocol", "get_protocol"]
