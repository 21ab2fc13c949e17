"""What every answer shares: it prints as text, shows in a notebook, and is a JSON document."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, ClassVar

import detmap
from detmap.support.atomic import together
from detmap.support.checks import check_choice
from detmap.support.display import Block, as_html, as_text
from detmap.support.run_files import tracking
from detmap.version import __version__

FORMAT_VERSION = 1
_NESTED = dict, list


def _copied(value: Any) -> Any:
    """As `copy.deepcopy` for JSON's kinds of value, and several times faster."""
    if isinstance(value, dict):
        return type(value)(
            {k: _copied(v) if isinstance(v, _NESTED) else v for k, v in value.items()}
        )
    return list(map(_copied, value)) if isinstance(value, list) else value


class Answer(ABC):
    """A subclass is a dataclass. A field whose default is None is left out of the JSON while so."""

    # Members for detmap's own modules. They are in neither the JSON nor the manual.
    _INTERNAL: ClassVar[tuple[str, ...]] = ()

    _files_read: ClassVar[frozenset[str]] = frozenset()  # the files that its run read

    deviations: list[str]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """A copy of the fields, as the command's `--json` prints them."""
        document: dict[str, Any] = {"format_version": FORMAT_VERSION}
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if not (field.name in self._INTERNAL or value is field.default is None):
                document[field.name] = _copied(value)
        warnings = document.pop("warnings")
        return document | {"detmap_version": __version__, "warnings": warnings}

    @abstractmethod
    def _blocks(self) -> list[Block]: ...

    def _deviation_lines(self) -> list[str]:
        return [f"Differs from the standard: {deviation}" for deviation in self.deviations]

    def _drawn(self, kind: str, kinds: Sequence[str], ax: Any, **options: Any) -> Any:
        check_choice(kind, kinds, "kind")
        return getattr(detmap.plots, kind)(self, ax, **options)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """All of the block's files or none, and never over what this was worked out from."""
        with tracking(self._files_read), together():
            yield

    def _storable(self) -> Answer:
        """Itself, with nothing that cannot be plain data."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from detmap import stored

        return stored.restore, (stored.FORMAT_VERSION, stored.plain(self._storable()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        from detmap.migrations.results import upgrade

        upgrade(self, state)

    def __str__(self) -> str:
        return as_text(self._blocks())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_html(self._blocks())
