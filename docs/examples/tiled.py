"""Score an ultralytics model on large photos, tile by tile, with SAHI.

python docs/examples/tiled.py WEIGHTS GROUND_TRUTH IMAGES OUT
"""

import sys

from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

import detmap

weights, ground_truth, images, out = sys.argv[1:]
model = AutoDetectionModel.from_pretrained("ultralytics", weights, confidence_threshold=0.001)


def tiled(image):
    found = get_sliced_prediction(image, model, slice_height=640, slice_width=640, verbose=0)
    rows = found.object_prediction_list
    return {
        "boxes": [row.bbox.to_xyxy() for row in rows],
        "scores": [row.score.value for row in rows],
        "labels": [row.category.name for row in rows],
    }


print(detmap.predict(tiled, ground_truth, images=images, out=out))
