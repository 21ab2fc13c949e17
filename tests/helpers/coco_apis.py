"""Driving detmap.compat and pycocotools alike."""

import contextlib
import copy
import io

import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
from common import ROOT
from hypothesis import strategies as st
from oracle import quietly
from scenes import keypoint_scenes, mask_scenes, scenes

from detmap import compat

OURS, THEIRS = (
    (compat.COCO, compat.COCOeval),
    (pycocotools.coco.COCO, pycocotools.cocoeval.COCOeval),
)
ANY_SCENE = st.one_of(
    st.tuples(st.just(kind), scene)
    for kind, scene in [
        ("bbox", scenes()),
        ("segm", mask_scenes()),
        ("bbox", mask_scenes()),
        ("keypoints", keypoint_scenes()),
    ]
)
SHAPES = ROOT / "fixtures/shapes"


def indexed(kind, document):
    coco = kind()
    coco.dataset = copy.deepcopy(document)
    coco.createIndex()
    return coco


def finished(evaluation):
    quietly(evaluation.evaluate)
    evaluation.accumulate()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        evaluation.summarize()
    return printed.getvalue()


def assert_same_scores(ours, theirs):
    assert ours.stats.tolist() == theirs.stats.tolist()
    for name in "precision", "recall", "scores", "counts":
        np.testing.assert_array_equal(ours.eval[name], theirs.eval[name])
