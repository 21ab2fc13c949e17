"""pycocotools' interface on detmap's engine. docs/pycocotools.md lists the differences."""

from detmap.compat import mask
from detmap.compat.coco import COCO
from detmap.compat.cocoeval import COCOeval
from detmap.compat.installing import install
from detmap.compat.params import Params

__all__ = ["COCO", "COCOeval", "Params", "install", "mask"]
