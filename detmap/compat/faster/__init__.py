"""The part of faster-coco-eval that detection frameworks use."""

from detmap.compat import mask
from detmap.compat.faster import coco, cocoeval
from detmap.compat.faster.coco import COCO
from detmap.compat.faster.cocoeval import COCOeval_faster
from detmap.compat.installing import init_as_pycocotools

__all__ = ["COCO", "COCOeval_faster", "coco", "cocoeval", "init_as_pycocotools", "mask"]
