"""Wording a remedy for whoever will act on it. Messages are written with the command line's flags."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

on_command_line = ContextVar("on_command_line", default=False)

SWITCHES = {
    "calibrate",
    "class_agnostic",
    "count_unknown_classes",
    "gt_normalized",
    "no_scores",
    "normalized",
    "only_detected_images",
    "skip_invalid",
}
# A flag, and the next word unless the sentence simply goes on.
_FLAG = r"(?<![^\s(])--([a-z]+(?:-[a-z]+)*)(?![\w-])"
_PROSE = r"(?:a|and|file|for|if|is|only|or|the|three|to|with)\b"
_VALUE = rf"(?: (?!--|{_PROSE})([\w+@=-]+(?:[.,][\w+@=-]+)*))?"
_SENTENCE_START = r"(?<=\.)(?=\s[A-Z])"


class Coded(str):
    """A message that code can tell from others, whatever its words."""

    code = ""

    @classmethod
    def of(cls, code: str, text: str) -> Coded:
        message = cls(text)
        message.code = code
        return message

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def code_of(message: str) -> str:
    return message.code if isinstance(message, Coded) else ""


def for_caller(message: str) -> str:
    """With flags on the command line, and with keywords in Python."""
    return str(message) if on_command_line.get() else with_keywords(message)


def without_advice(message: str, lacking: Collection[str]) -> str:
    """Leave out each remedy that names one of these options."""
    finding, *advice = re.split(_SENTENCE_START, message)
    usable = [sentence for sentence in advice if keywords_in(sentence).isdisjoint(lacking)]
    return message if usable == advice else finding + "".join(usable)


def command_line(words: Sequence[Any], options: Mapping[str, Any]) -> str:
    """A command to paste into a shell. An option that only Python can give is left out."""
    import shlex

    parts = ["detmap", *map(str, words)]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        values = value if isinstance(value, list | tuple) else [value]
        if value is True:
            parts.append(flag)
        elif value is not False and all(
            isinstance(v, str | int | float | os.PathLike) for v in values
        ):
            parts += [word for own in values for word in (flag, str(own))]
    return shlex.join(parts)


def keywords_in(text: str) -> set[str]:
    return {flag.replace("-", "_") for flag in re.findall(_FLAG, text)}


def with_keywords(text: str) -> str:
    """Turn `--box-format xyxy --normalized` into `box_format='xyxy', normalized=True`."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        value = flag[2]
        comma = "," if text.startswith(" --", flag.end()) else ""
        if re.search(r"detmap \w+ $", text[: flag.start()]):  # it is a whole command
            return flag[0]
        if name in SWITCHES:
            return f"{name}=True" + (f" {value}" if value else comma)
        if value is None and text.startswith((".", ",", ")"), flag.end()):
            return name
        if value in (None, "FILE", "DIR", "N"):
            return f"{name}=" + ("..." if value else "") + comma
        return f"{name}={value if value.isdigit() else repr(value)}{comma}"

    return re.sub(_FLAG + _VALUE, keyword, text) if "--" in text else str(text)
