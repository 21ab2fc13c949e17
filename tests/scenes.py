"""Hypothesis scenes on a coarse grid, so that scores, IoUs and areas often tie or sit on a bound."""

from hypothesis import strategies as st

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
