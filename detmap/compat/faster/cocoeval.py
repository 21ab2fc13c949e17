"""faster-coco-eval's evaluator: pycocotools', with LVIS's rules on request and a longer summary."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import zip_longest
from typing import Any, NoReturn

import numpy as np

from detmap.compat import cocoeval, mask
from detmap.compat.accumulation import Figure
from detmap.compat.faster import extended
from detmap.compat.faster.params import Params
from detmap.compat.overriding import replaced
from detmap.data import in_id_order
from detmap.errors import DetmapError, InputError, show

__all__ = ["COCOeval", "COCOeval_faster", "Params", "maskUtils"]

maskUtils = mask  # noqa: N816
_Line = tuple[str, int, dict[str, Any]]  # a label, 1 for AP or 0 for AR, and keywords
_USUAL_LIMITS = "all", "second", "third"


class NotServedError(DetmapError, AttributeError):
    """So that `hasattr` says no."""


def _refuse(name: str) -> NoReturn:
    raise NotServedError(
        f"detmap does not serve {name}.\nUse faster-coco-eval itself, or detmap.find_errors for "
        "what became of each detection."
    )


def _not_served(name: str) -> property:
    return property(lambda _: _refuse(name))


class COCOeval_faster(cocoeval.COCOeval):  # noqa: N801
    _default_print: Any = staticmethod(logging.getLogger("faster_coco_eval.core.cocoeval").info)
    params: Params
    matched = False  # only extra_calc sets it
    math_matches = _not_served("math_matches")
    compute_mAUC = _not_served("compute_mAUC")
    calc_auc = _not_served("calc_auc")
    gt_dataset = _not_served("gt_dataset")
    dt_dataset = _not_served("dt_dataset")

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
        super().__init__(cocoGt, cocoDt, iouType)
        found = self.params
        self.params = Params(iouType, kpt_oks_sigmas, ranges)
        self.params.imgIds = found.imgIds
        self.params.catIds = found.catIds
        if iouType == "keypoints" and cocoGt is not None:
            self.params.catIds = in_id_order(cocoGt.catToImgs)
        self.print_function = print_function or self._default_print
        self.extra_calc = extra_calc
        self.use_area = use_area
        self.lvis_style = lvis_style and iouType != "keypoints"
        self.separate_eval = separate_eval
        # No result of a type that is served depends on these three.
        self.boundary_dilation_ratio = boundary_dilation_ratio
        self.boundary_cpu_count = boundary_cpu_count
        self.rle_iou_max_workers = rle_iou_max_workers
        self.all_stats: Any = []
        self._check_served()

    def evaluate(self) -> None:
        self._check_served()
        rules = {"labels": "federated"} if self.lvis_style else {}
        if not self.use_area and self.params.iouType == "keypoints":
            rules["oks_area"] = "box"
        if rules and (steps := self._replaced_steps()):
            raise DetmapError(
                f"{type(self).__name__} replaces {steps[0]}, which detmap does not combine with "
                "lvis_style or use_area=False.\nUse faster-coco-eval itself for this class."
            )
        vars(self.params)["_rules"] = rules
        super().evaluate()
        if not self.separate_eval:  # the library's one call does both
            COCOeval_faster.accumulate(self)

    def accumulate(self, p: Any = None) -> None:
        self._check_served()
        params = self.params if p is None else p
        classes = params.catIds
        super().accumulate(params)
        params.catIds = classes  # pycocotools forgets them if useCats is 0

    def summarize(self) -> None:
        self._summary_table = self._table()  # its curves serve every line
        try:
            values = [self._summarize(ap, **line) if line else 0 for _, ap, line in self._lines()]
        finally:
            del self._summary_table
        self.all_stats = np.array(values, np.float64)
        further = 0 if self.params.iouType == "keypoints" else 2 + 3 * self.lvis_style
        self.stats = self.all_stats[: len(values) - further]

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    def compute_mIoU(self) -> float:
        overlaps = list(self.eval["matched"].values())
        return sum(overlaps) / len(overlaps) if overlaps else 0.0

    @property
    def stats_as_dict(self) -> dict[str, float]:
        labels = [label for label, *_ in self._lines()]
        return dict(zip(labels, map(float, self.all_stats), strict=False))

    @property
    def extended_metrics(self) -> dict[str, Any]:
        return extended.metrics_of(self)

    @cached_property
    def eval(self) -> dict[str, Any]:
        if self._accumulation is None:
            return {}
        return extended.Arrays(self._accumulation.arrays(), self)

    @cached_property
    def freq_groups(self) -> list[list[int]]:
        """The places of the rare, common and frequent classes."""
        return self._prepare_freq_group()

    @property
    def _evalImgs_cpp(self) -> Any:
        """Older evaluators gather this over processes, as others do `evalImgs`."""
        return self.evalImgs

    @_evalImgs_cpp.setter
    def _evalImgs_cpp(self, entries: Any) -> None:
        self.evalImgs = entries

    @property
    def _mask_utils(self) -> Any:
        return maskUtils

    def _asked(self, coco: Any, params: Any) -> list[Any] | None:
        if not hasattr(coco, "getAnns"):
            return super()._asked(coco, params)
        if not replaced(coco, ["getAnns"]):
            return None
        return list(coco.getAnns(imgIds=params.imgIds, catIds=params.catIds or None))

    def _forget(self) -> None:
        super()._forget()
        vars(self).pop("freq_groups", None)

    def _check_served(self) -> None:
        if self.extra_calc:
            _refuse("extra_calc")
        if getattr(self.params, "compute_boundary", False):
            _refuse("compute_boundary")

    def _summarize(
        self,
        ap: int = 1,
        iouThr: float | None = None,
        areaRng: str = "all",
        maxDets: int = 100,
        freq_group_idx: int | None = None,
        catIds: Any = None,
    ) -> float:
        """One line. `catIds` are places in `params.catIds`."""
        suffix = "catIds=all" if self.lvis_style else ""
        if self.lvis_style and freq_group_idx is not None:
            catIds = self.freq_groups[freq_group_idx]
            suffix = f"catIds={self.params.imgCountLbl[freq_group_idx]:>3}"
        elif catIds is not None:
            suffix = f"catIds=={catIds!s:>3}"
        figure = Figure("precision" if ap == 1 else "recall", iouThr, areaRng, maxDets)
        table = vars(self).get("_summary_table") or self._table()
        value = figure.value(table, self.params, slice(None) if catIds is None else catIds)
        self.print_function(figure.line(self.params, value, suffix))
        return value

    def _lines(self) -> list[_Line]:
        """In the order of `all_stats`. A missing limit keeps its place, with no keywords."""
        limits = list(self.params.maxDets)
        sizes = list(self.params.areaRngLbl[1:])
        scopes: dict[str, dict[str, Any]] = {"50": {"iouThr": 0.5}, "75": {"iouThr": 0.75}}

        def at_largest(ap: int, labels: list[str]) -> list[_Line]:
            largest = {"maxDets": limits[-1]}
            return [
                (
                    f"{'AP' if ap else 'AR'}_{label}",
                    ap,
                    largest | scopes.get(label, {"areaRng": label}),
                )
                for label in labels
            ]

        lines = at_largest(1, ["all", "50", "75", *sizes])
        if self.params.iouType == "keypoints":
            return lines + at_largest(0, ["all", "50", "75", *sizes])
        named = list(_USUAL_LIMITS) if self.lvis_style or limits == [1, 10, 100] else []
        for label, limit in zip_longest(named + limits[len(named) :], limits):
            lines.append((f"AR_{label}", 0, {"maxDets": limit} if limit else {}))
        lines += at_largest(0, [*sizes, "50", "75"])
        for group, mark in enumerate("rcf" if self.lvis_style else ""):
            lines.append((f"AP{mark}", 1, lines[0][2] | {"freq_group_idx": group}))
        return lines

    def _prepare_freq_group(self) -> list[list[int]]:
        groups = self.params.imgCountLbl
        marks = [category.get("frequency") for category in self.cocoGt.loadCats(self.params.catIds)]
        if wrong := [mark for mark in marks if mark not in groups]:
            raise InputError(
                f"a category's frequency is {show(wrong[0])}.\nFor lvis_style, give each r, c or f."
            )
        return [[place for place, mark in enumerate(marks) if mark == group] for group in groups]


class COCOeval(COCOeval_faster):
    """The same, but it prints."""

    _default_print = staticmethod(print)
