"""XML files as trees of elements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from detmap.errors import InputError
from detmap.io.sources import check_size
from detmap.kernels.json_text import MAX_NESTING
from detmap.support import parallel

MAX_XML_BYTES = 1 << 30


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
    check_size(source, Path(path).stat().st_size, MAX_XML_BYTES)
    depth = 0
    try:
        with open(path, "rb") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                element.tag = element.tag.rpartition("}")[2].lower()
                if depth > MAX_NESTING:
                    raise InputError(
                        f"{source} nests more than {MAX_NESTING} deep, the limit.\nCheck the file."
                    )
    except DefusedXmlException as error:
        raise InputError(
            f"{source} declares XML entities, which are not expanded.\nRemove its DOCTYPE."
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{source} is not valid XML: {error}.\nCorrect it, or export it again."
        ) from error
    root: Element = element
    return root


def text_at(element: Element, path: str) -> str | None:
    return (element.findtext(path) or "").strip() or None
