"""faster-coco-eval's evaluator: pycocotools', with LVIS's rules on request and a longer summary."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from detmap.compat import cocoeval
from detmap.compat.accumulation import Figure
from detmap.compat.params import Params
from detmap.data import in_id_order
from detmap.errors import DetmapError, InputError, show

__all__ = ["COCOeval", "COCOeval_faster", "Params"]

_FREQUENCIES = "r", "c", "f"
_USUAL_LIMITS = "all", "second", "third"


class COCOeval_faster(cocoeval.COCOeval):  # noqa: N801
    _default_print: Any = staticmethod(logging.getLogger("faster_coco_eval.core.cocoeval").info)

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "segm",
        ranges: Mapping[str, Any] | None = None,
        print_function: Callable[[str], Any] | None = None,
        extra_calc: bool = False,
        kpt_oks_sigmas: Any = None,
        use_area: bool = True,
        lvis_style: bool = False,
        separate_eval: bool = False,
        boundary_dilation_ratio: float = 0.02,
        boundary_cpu_count: int = 1,
        rle_iou_max_workers: int = 1,
    ) -> None:
        if extra_calc:
            raise DetmapError(
                "detmap does not serve extra_calc.\nUse detmap.find_errors for each match."
            )
        super().__init__(cocoGt, cocoDt, iouType)
        self.print_function = print_function or self._default_print
        self.use_area, self.separate_eval = use_area, separate_eval
        self.lvis_style = lvis_style and iouType != "keypoints"
        self.all_stats: Any = []
        self._labels: list[str] = []
        if iouType == "keypoints":
            if kpt_oks_sigmas is not None:
                self.params.kpt_oks_sigmas = np.array(kpt_oks_sigmas)
            if cocoGt is not None:
                self.params.catIds = in_id_order(cocoGt.catToImgs)
        elif ranges is not None:
            self.params.areaRng[1:], self.params.areaRngLbl[1:] = ranges.values(), ranges

    def evaluate(self) -> None:
        rules = {"labels": "federated"} if self.lvis_style else {}
        rules |= {} if self.use_area else {"oks_area": "box"}
        if rules and (replaced := self._replaced_steps()):
            raise DetmapError(
                f"{type(self).__name__} replaces {replaced[0]}, which detmap does not combine with "
                "lvis_style or use_area=False.\nUse faster-coco-eval itself for this class."
            )
        vars(self.params)["_rules"] = rules
        super().evaluate()

    def summarize(self) -> None:
        params, table, figures = self.params, self._table(), self._figures()
        self._labels, self.all_stats = [label for label, _ in figures], np.zeros(len(figures))
        for place, (label, figure) in enumerate(figures):
            if figure is not None:
                frequency = label[2:] if label[2:] in _FREQUENCIES else None
                value = self.all_stats[place] = figure.value(
                    table, params, self._classes(frequency)
                )
                suffix = f"catIds={frequency or 'all':>3}" if self.lvis_style else ""
                self.print_function(figure.line(params, value, suffix))
        further = 0 if params.iouType == "keypoints" else 2 + 3 * self.lvis_style
        self.stats = self.all_stats[: len(figures) - further]

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    @property
    def stats_as_dict(self) -> dict[str, float]:
        return dict(zip(self._labels, map(float, self.all_stats), strict=True))

    @property
    def _evalImgs_cpp(self) -> Any:
        """Older evaluators gather this over processes, as others do `evalImgs`."""
        return self.evalImgs

    @_evalImgs_cpp.setter
    def _evalImgs_cpp(self, entries: Any) -> None:
        self.evalImgs = entries

    def _figures(self) -> list[tuple[str, Figure | None]]:
        """Each with its label, in the order of `all_stats`. None keeps the place of a missing limit."""
        limits, sizes = list(self.params.maxDets), list(self.params.areaRngLbl[1:])
        ious = {"50": 0.5, "75": 0.75}

        def at_largest(name: str, labels: list[str]) -> list[tuple[str, Figure | None]]:
            figures = (
                Figure(name, ious.get(label), "all" if label in ious else label, limits[-1])
                for label in labels
            )
            return list(
                zip((f"A{name[0].upper()}_{label}" for label in labels), figures, strict=True)
            )

        lines = at_largest("precision", ["all", "50", "75", *sizes])
        if self.params.iouType == "keypoints":
            return lines + at_largest("recall", ["all", "50", "75", *sizes])
        named = list(_USUAL_LIMITS) if self.lvis_style or limits == [1, 10, 100] else []
        for label, limit in zip_longest(named + limits[len(named) :], limits):
            lines.append((f"AR_{label}", limit and Figure("recall", None, "all", limit)))
        lines += at_largest("recall", [*sizes, "50", "75"])
        return lines + [(f"AP{mark}", lines[0][1]) for mark in _FREQUENCIES if self.lvis_style]

    def _classes(self, frequency: str | None) -> Any:
        if frequency is None:
            return slice(None)
        marks = [category.get("frequency") for category in self.cocoGt.loadCats(self.params.catIds)]
        if wrong := [mark for mark in marks if mark not in _FREQUENCIES]:
            raise InputError(
                f"a category's frequency is {show(wrong[0])}.\nFor lvis_style, give each r, c or f."
            )
        return np.array(marks, str) == frequency


class COCOeval(COCOeval_faster):
    """The same, but it prints."""

    _default_print = staticmethod(print)
