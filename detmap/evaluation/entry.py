"""What every public function does around its work: check the keywords, guard the inputs, and warn."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

from detmap.errors import InputError, announce
from detmap.evaluation.options import ScoringOptions
from detmap.scoring.answer import Answer
from detmap.support.advice import for_caller, without_advice
from detmap.support.parallel import using_threads
from detmap.support.run_files import note_read, read_so_far, refuse_inputs, tracking

Function = TypeVar("Function", bound=Callable[..., Any])
_SHARED = frozenset(ScoringOptions.__annotations__)
_MAY_NAME_A_FILE = {
    *("gt", "dt", "a", "b", "protocol", "from_protocol", "to_protocol", "confidence", "attributes"),
    *("names", "class_map", "settings", "image_ids", "image_labels", "hierarchy"),
}


class _Caller(NamedTuple):
    lacking: Collection[str] = ()  # the shared options that its function does not take
    told: tuple[str, ...] = ()  # the warnings of the evaluations that it gave


_caller = ContextVar("caller", default=_Caller())  # noqa: B039 (it is immutable)


def entry_point(options: type | None = None) -> Callable[[Function], Function]:
    """`options` is the TypedDict of the function's `**options`."""

    def decorate(function: Function) -> Function:
        code = function.__code__
        own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        taken = {*own, *(options.__annotations__ if options else ())}

        @functools.wraps(function)
        def call(*given: Any, **keywords: Any) -> Any:
            _check_keywords(keywords, taken, function.__qualname__.removesuffix(".__init__"))
            bases = [own.basis for own in (*given, *keywords.values()) if _is_evaluation(own)]
            told = tuple(warning for basis in bases for warning in basis.warnings)
            threads = keywords.get("threads")
            threads = bases[0].threads if threads is None and bases else threads
            token = _caller.set(_Caller(_SHARED - taken, told))
            answers = [
                own for own in (*given, *keywords.values()) if hasattr(type(own), "_files_read")
            ]
            try:
                with (
                    tracking(path for own in answers for path in own._files_read),
                    using_threads(threads),
                ):
                    note_read(*_paths_among(given, keywords))
                    refuse_inputs(keywords.get("save_matches") or keywords.get("out"))
                    answer = function(*given, **keywords)
                    if isinstance(answer, Answer):
                        answer = _handed_over(answer)
                return answer
            except InputError as error:
                error.args = (_worded(str(error)),)
                raise
            finally:
                _caller.reset(token)

        return cast(Function, call)

    return decorate


def delivered(warnings: Sequence[str]) -> list[str]:
    """Word them for the caller, and issue those that it has not had."""
    told = _caller.get().told
    announce([_worded(warning) for warning in warnings if not warning.endswith(told)])
    return list(map(_worded, warnings))


def _handed_over(answer: Answer) -> Answer:
    if answer.warnings:
        answer = replace(answer, warnings=delivered(answer.warnings))  # type: ignore[type-var]
    vars(answer)["_files_read"] = read_so_far()
    return answer


def _paths_among(given: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """The readers note the side files that these lead to."""
    inputs = [*given, *(keywords[name] for name in keywords.keys() & _MAY_NAME_A_FILE)]
    return [own for own in inputs if isinstance(own, str | os.PathLike)]


def _worded(message: str) -> str:
    return for_caller(without_advice(message, _caller.get().lacking))


def _is_evaluation(value: Any) -> bool:
    return isinstance(value, Answer) and hasattr(value, "basis")


def _check_keywords(given: Iterable[str], taken: Collection[str], function: str) -> None:
    for name in given:
        if name not in taken:
            raise TypeError(
                f"{function}() got an unexpected keyword argument {name!r}. It takes "
                f"{', '.join(sorted(taken))}."
            )
