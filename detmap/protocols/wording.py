"""Each rule in plain words."""

from __future__ import annotations

from detmap.protocols.rules import Protocol

_MEANINGS: dict[str, dict[object, str]] = {
    "crowds": {
        "region": "a detection that lies mostly inside a crowd is ignored",
        "group": "a crowd is one object, found by the first detection that lies mostly inside it",
        "ignored": "a detection that matches a crowd's box is ignored",
        "dropped": "crowds are left out, so a detection on one is a false positive",
        "counted": "a crowd is an ordinary object",
    },
    "difficult": {
        "ignored": "difficult objects need not be found, and a detection on one is ignored",
        "dropped": "difficult objects are left out, so a detection on one is a false positive",
        "counted": "a difficult object is an ordinary one",
    },
    "iou_arithmetic": {
        "float64": "IoU in double precision",
        "float32": "IoU in single precision, with 1e-7 added to the union",
        "corners": "IoU in double precision, from corners",
        "corners-padded": "IoU from corners, with 1e-6 added to the divisor",
        "pixels": "IoU over inclusive pixels, so each side is one longer",
    },
    "matcher": {
        "greedy": "each detection takes the best object still free",
        "best-first": "each detection tries only its best object",
    },
    "ties": {
        "later": "equal IoUs go to the later object",
        "earlier": "equal IoUs go to the earlier object",
    },
    "interpolation": {
        "coco": "the mean precision at 101 recalls, with 0 for those not reached",
        "trapezoid": "trapezoids over 101 recalls, with credit for a "
        "slope from the last one reached to 1",
        "trapezoid-cut": "trapezoids over 101 recalls, with 0 for those not reached",
        "continuous": "the exact area under the precision envelope",
        "raw-trapezoid": "trapezoids under the raw curve, with no envelope",
        "1000-cuts": "the exact area under the envelope of the curve at 1,000 confidences",
        "11-point": "the mean precision at 11 recalls, with 0 for those not reached",
    },
    "classes_averaged": {
        "with-objects": "the mean is over the classes that have objects",
        "by-images": "in the mean, each class weighs as much as the images that hold it",
        "all": "the mean is over every class, with 0 for those that have no objects",
    },
    "labels": {
        "complete": "every class is labelled in every image",
        "federated": "a detection counts only in images where its class was checked",
    },
    "ignore_field": {True: "objects marked ignore need not be found", False: ""},
    "empty_shapes": {
        "counted": "shapes with no area count",
        "dropped": "objects and detections with no area are left out",
        "detections-dropped": "detections with no area are left out",
    },
    "bad_labels": {
        "counted": "every YOLO label counts",
        "dropped": "repeated YOLO labels, and images with one out of range, are left out",
    },
    "rotated_overlap": {
        "polygon": "rotated boxes overlap by the exact IoU of their polygons",
        "probiou": "rotated boxes overlap by ProbIoU",
    },
    "mask_overlap": {
        "boundary": "masks overlap by the lesser of their IoU and that of their boundaries",
        "full": "masks overlap at the image's own size",
        "reduced": "masks overlap at a quarter of the model's input size, small objects on top",
        "reduced-labels": "objects' masks are reduced to a quarter of the model's input size, "
        "small ones on top, and enlarged again",
    },
    "oks_area": {
        "stated": "OKS measures distances by the object's area",
        "box": "OKS measures distances by 0.53 of the object's box",
    },
    "without_keypoints": {
        "ignored": "an object with no labelled keypoint need not be found",
        "counted": "an object with no labelled keypoint is always missed",
    },
    "ignored_objects": {
        "ignored": "a detection that matches an ignored object is ignored",
        "region": "a detection that lies mostly inside an ignored object is ignored",
        "counted-region": "a detection that lies mostly inside an ignored object is ignored, and "
        "the object counts as missed",
    },
    "strict_thresholds": {True: "an overlap must pass its threshold", False: ""},
    "order": {"score": "", "file": "detections are matched in the file's order"},
    "empty_images": {"counted": "", "skipped": "images with no objects are skipped"},
    "clip_to_image": {True: "boxes are clipped to their image", False: ""},
    "detection_size": {"box": "", "shape": "a detection's size is its shape's"},
    "no_scores": {True: "scores play no part, and as many pairs as can be are matched", False: ""},
    "class_agnostic": {True: "all classes are scored as one", False: ""},
}
_CONDITIONS = {
    "radius": "a detection must lie within {:g} pixels of its object",
    "ignore": "objects are ignored where {}",
    "regions": "what lies half within the objects where {} is left out",
    "drop_objects": "objects are left out where {}",
    "drop_detections": "detections are left out where {}",
    "max_per_class": "only each class's best {:,} detections over all images are scored",
}


def describe(protocol: Protocol, rules: list[str]) -> str:
    return "; ".join(filter(None, (_meaning(protocol, rule) for rule in rules))) or "no such rule"


def _meaning(protocol: Protocol, rule: str) -> str:
    if rule == "max_per_image":
        limit = protocol.max_per_image
        return f"only the best {limit} detections per image are scored" if limit else ""
    if rule == "max_detections":
        if not protocol.max_detections:
            return "" if protocol.max_per_image else "every detection is scored"
        return f"only the best {protocol._limit} detections per image and class are scored"
    if rule in _CONDITIONS:
        return _CONDITIONS[rule].format(value) if (value := getattr(protocol, rule)) else ""
    if rule == "subsets":
        return ""
    if rule == "main_subset":
        conditions = (
            text for s in protocol.subsets if s.name == protocol.main_subset for text in s[1:]
        )
        chosen = "; ".join(filter(None, conditions))
        return (
            f"only the subset {protocol.main_subset} counts: {chosen}"
            if protocol.main_subset
            else ""
        )
    if rule == "input_size":
        is_used = str(protocol.mask_overlap).startswith("reduced")
        return f"that input size is {protocol.input_size}" if is_used else ""
    if rule == "sigmas":
        listed = " ".join(f"{sigma:.3g}" for sigma in protocol.sigmas or ())
        return f"the sigmas are {listed or 'those of the 17 points of a COCO person'}"
    if rule == "area_ranges":
        _, low, high = protocol.area_ranges[0]
        if (low, high) == (0, float("inf")):
            return "objects of any size count"
        return f"objects with an area from {low:g} to {high:g} count"
    if rule == "iou_thresholds":
        low, *higher = protocol.iou_thresholds
        if not higher:
            return f"AP at IoU {low:g} alone"
        return f"the mean over {len(higher) + 1} IoU thresholds from {low:g} to {higher[-1]:g}"
    return _MEANINGS[rule][getattr(protocol, rule)]
