"""XML files as trees of elements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any, Final
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from defusedxml import DefusedXmlException, ElementTree

from detmap.errors import InputError
from detmap.io.sources import contents
from detmap.kernels.json_text import MAX_NESTING
from detmap.support import parallel

MAX_XML_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 16
_EVENTS: Final = "start", "end"


def starts_with(head: str, tag: str) -> bool:
    first = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"<!--.*?-->", "", head, flags=re.DOTALL))
    return first is not None and first[1].lower() == tag


def roots(paths: Sequence[str], names: Sequence[str], tag: str) -> Iterator[tuple[Element, str]]:
    """Each file's root element, which must be `tag`, with the name that messages give the file."""
    files = list(zip(paths, names, strict=True))
    parsed = parallel.stream(lambda file: parse(*file), files, "reading", ahead=1)
    for root, name in zip(parsed, names, strict=True):
        if root.tag != tag:
            raise InputError(
                f"{name} has the root element <{root.tag}>.\n"
                "Give only Pascal VOC files, with <annotation>, or CVAT exports, with <annotations>."
            )
        yield root, name


def parse(path: str, source: str) -> Element:
    """Parse with no entities. Tags lose their case and namespace."""
    data = contents(path, MAX_XML_BYTES, source)
    # Only a DOCTYPE can declare entities, and the guarded parser is ten times slower. In UTF-16 it
    # would not show.
    guarded = b"<!DOCTYPE" in data or b"\0" in data
    events = ElementTree.iterparse(BytesIO(data), _EVENTS) if guarded else _events_in(data)
    depth = 0
    try:
        for event, element in events:
            if event == "end":
                depth -= 1
            elif (depth := depth + 1) > MAX_NESTING:
                break
            elif not element.tag.islower() or "}" in element.tag:
                element.tag = element.tag.rpartition("}")[2].lower()
    except DefusedXmlException as error:
        raise InputError(
            f"{source} declares XML entities, which are not expanded.\nRemove its DOCTYPE."
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"{source} is not valid XML: {error}.\nCorrect it, or export it again."
        ) from error
    if depth:
        raise InputError(
            f"{source} nests more than {MAX_NESTING} deep, the limit.\nCheck the file."
        )
    root: Element = element
    return root


def _events_in(data: bytes) -> Iterator[Any]:
    """As `iterparse`, which costs more to set up than a small file does to parse."""
    parser: Any = XMLPullParser(_EVENTS)
    for at in range(0, len(data), _BLOCK_BYTES):
        parser.feed(data[at : at + _BLOCK_BYTES])
        yield from parser.read_events()
    parser.close()
    yield from parser.read_events()


def text_at(element: Element, path: str) -> str | None:
    return (element.findtext(path) or "").strip() or None
