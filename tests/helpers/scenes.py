"""Hypothesis scenes on a coarse grid, so that scores, IoUs and areas often tie or sit on a bound."""

import numpy as np
from hypothesis import strategies as st
from pycocotools import mask

SIDES = st.sampled_from([0, 8, 10, 12, 15, 16, 20, 32, 96, 100, 10.1, 33.3])
PLACES = st.sampled_from([0, 0, 0, 2, 4, 5, 10, 50, -3, 0.1])
SCORES = st.sampled_from([0.1, 0.5, 0.5, 0.9, 1.0, 0.0]) | st.floats(0, 1, allow_subnormal=False)
AREAS = st.sampled_from([None, None, None, 0, 32**2, 96**2, 32**2 + 0.01, 500, 5000, 1e10])
BOXES = st.tuples(PLACES, PLACES, SIDES, SIDES).map(list)


@st.composite
def scenes(draw, scores=SCORES):
    """Return a COCO data set and its results."""
    images = draw(st.lists(st.integers(0, 30), min_size=1, max_size=4, unique=True))
    if draw(st.booleans()):
        images = [f"i{image}" for image in images]
    classes = draw(st.lists(st.integers(0, 9), min_size=1, max_size=3, unique=True))
    record = st.fixed_dictionaries(
        {
            "image_id": st.sampled_from(images),
            "category_id": st.sampled_from(classes),
            "bbox": BOXES,
        }
    )
    annotations = draw(st.lists(record, min_size=draw(st.sampled_from([0, 3, 20])), max_size=30))
    for number, annotation in enumerate(annotations, start=1):
        area = draw(AREAS)
        annotation["area"] = annotation["bbox"][2] * annotation["bbox"][3] if area is None else area
        annotation["id"], annotation["iscrowd"] = number, int(draw(st.integers(0, 6)) == 6)

    results = draw(st.lists(record, min_size=1, max_size=8))
    for source in draw(st.lists(st.sampled_from(annotations), max_size=25)) if annotations else []:
        x, y, w, h = source["bbox"]
        shrunk = w * draw(st.sampled_from([1, 1, 0.5, 0.55, 0.6, 0.75, 0.9, 0.95]))
        results.append(
            {key: source[key] for key in ("image_id", "category_id")} | {"bbox": [x, y, shrunk, h]}
        )
    results = [result | {"score": draw(scores)} for result in draw(st.permutations(results))]
    truth = {
        "images": [{"id": image} for image in images],
        "annotations": annotations,
        "categories": [{"id": label, "name": f"class {label}"} for label in classes],
    }
    return truth, results


COORDINATES = (
    st.integers(-4, 24)
    | st.integers(-40, 240).map(lambda tenths: tenths / 10)
    | st.floats(-30, 60, width=32)
    | st.sampled_from([-900.3, 1500.7])
)
POLYGONS = st.lists(st.tuples(COORDINATES, COORDINATES), min_size=3, max_size=8).map(
    lambda points: [float(number) for point in points for number in point]
)


@st.composite
def mask_scenes(draw):
    """Masks in all three spellings. Results are packed, and have boxes or not."""
    truth, results = draw(scenes(st.sampled_from([0.1, 0.5, 0.55, 0.9])))
    height, width = draw(st.integers(20, 70)), draw(st.integers(20, 70))
    for image in truth["images"]:
        image.update(height=height, width=width)
    boxed = draw(st.booleans())
    for record in truth["annotations"] + results:
        x, y, w, h = record["bbox"]
        parts = [[x, y, x + w, y, x + w, y + h, x + w / 3, y + h]]
        parts += draw(st.lists(POLYGONS, max_size=1)) if draw(st.integers(0, 3)) == 3 else []
        rle = mask.merge(mask.frPyObjects(parts, height, width))
        pixels = np.append(mask.decode(rle).ravel("F"), 2)
        lengths = np.diff(np.flatnonzero(np.diff(pixels, prepend=0)), prepend=0).tolist()
        spellings = [rle | {"counts": rle["counts"].decode()}, parts, rle | {"counts": lengths}]
        record["segmentation"] = spellings[0]
        if boxed or "score" not in record:
            record["segmentation"] = draw(st.sampled_from(spellings))
        else:
            del record["bbox"]
    return truth, results


@st.composite
def keypoint_scenes(draw, points=17):
    truth, results = draw(scenes())
    rng, boxed = np.random.default_rng(draw(st.integers(0, 99))), draw(st.booleans())
    pose = rng.random((points, 2))
    for record in truth["annotations"] + results:
        x, y, w, h = record["bbox"]
        seen = rng.integers(3, size=points) * (rng.random() > 0.2)
        record["keypoints"] = np.c_[pose * (w, h) + (x, y), seen].round(2).ravel().tolist()
        if "score" not in record:
            record["num_keypoints"] = int(np.count_nonzero(seen))
        elif not boxed:
            del record["bbox"]
    return truth, results
