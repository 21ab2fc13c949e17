"""The protocols of public benchmarks. docs/benchmarks.md names the script that each one follows."""

from __future__ import annotations

from detmap.protocols.conditions import Subset
from detmap.protocols.standard import ANY_SIZE, COCO, LVIS, VOC, VOC07

# A detection takes the best free object. Failing that, it may lie mostly inside an ignored one.
_PEDESTRIANS = COCO.replace(
    iou_thresholds=0.5,
    max_detections=1000,
    area_ranges=ANY_SIZE,
    interpolation="continuous",
    summary="subsets",
    ignore_field=True,
    ignored_objects="region",
    malformed_shapes="expected",
    metrics="MR",
    headline="MR",
)
_CALTECH = _PEDESTRIANS.replace(
    drop_objects="class_id != 1", drop_detections="class_id != 1", fp_reading="last-within-or-final"
)
KAIST = _CALTECH.replace(
    name="kaist",
    ignore="ignore or height < 55 or occlusion > 1 or left < 5 or top < 5 or right > 635 or bottom > 507",
    subsets=[
        Subset("day", images="image.position <= 1455"),
        Subset("night", images="image.position > 1455"),
    ],
)
CITYPERSONS = _CALTECH.replace(
    name="citypersons",
    ignore="ignore",
    # A detection counts if its height is within a quarter of the objects' range.
    subsets=[
        Subset("reasonable", "height >= 50 and vis_ratio >= 0.65", "height >= 40"),
        Subset(
            "small",
            "height >= 50 and height <= 75 and vis_ratio >= 0.65",
            "height >= 40 and height < 93.75",
        ),
        Subset("heavy", "height >= 50 and vis_ratio >= 0.2 and vis_ratio <= 0.65", "height >= 40"),
        Subset("all", "height >= 20 and vis_ratio >= 0.2", "height >= 16"),
    ],
    main_subset="reasonable",
)
CROWDHUMAN = _PEDESTRIANS.replace(
    name="crowdhuman",
    max_detections=(),
    class_agnostic=True,
    ignore="ignore or extra.ignore? or tag? != person or class = mask",
    clip_to_image=True,
    iou_arithmetic="corners-padded",
    strict_thresholds=True,
    ties="earlier",
    interpolation="raw-trapezoid",
    fp_reading="first-reaching",
)
WIDERFACE = VOC.replace(
    name="widerface",
    summary="subsets",
    subsets=[Subset(level, level) for level in ("easy", "medium", "hard")],
    main_subset="hard",
    headline="AP_hard",
    order="file",
    empty_images="skipped",
    interpolation="1000-cuts",
    malformed_shapes="expected",
)
LVIS_FIXED = LVIS.replace(
    name="lvis-fixed", max_per_image=None, max_per_class=10_000, detection_size="shape"
)
DOTA = VOC07.replace(
    name="dota",
    geometry="obb",
    rotated_overlap="polygon",
    strict_thresholds=True,
    tile_nms=0.1,
    malformed_shapes="expected",
)
VISDRONE = COCO.replace(
    name="visdrone",
    max_detections=(),
    area_ranges=ANY_SIZE,
    interpolation="continuous",
    classes_averaged="by-images",
    summary="visdrone",
    regions="region? or class_id = 0 and class != pedestrian",
    drop_objects="class_id = 11 or class = others",
    ignore="iscrowd or ignore or score? = 0",
    ignore_field=True,
    ignored_objects="counted-region",
    subsets=[Subset(str(n), detections=f"position <= {n}") for n in (1, 10, 100, 500)],
    main_subset="500",
    malformed_shapes="expected",
)
CROWDPOSE = COCO.replace(
    name="crowdpose",
    geometry="keypoints",
    summary="crowdpose",
    max_detections=20,
    area_ranges=COCO.area_ranges[:1],
    sigmas=[n / 100 / 10 for n in (79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89, 79, 79)],
    oks_area="box",
    default_sigmas="coco",
    without_keypoints="ignored",
    drop_detections="visible_keypoints = 0",
    subsets=[
        Subset("easy", images="image.crowdIndex < 0.2"),
        Subset("medium", images="image.crowdIndex >= 0.2 and image.crowdIndex < 0.8"),
        Subset("hard", images="image.crowdIndex >= 0.8"),
    ],
    malformed_shapes="expected",
)
NWPU = COCO.replace(
    name="nwpu",
    geometry="point",
    no_scores=True,
    iou_thresholds=(0.5, 0.75),  # the closeness at an object's large radius, and at its small one
    max_detections=(),
    area_ranges=ANY_SIZE,
    summary="nwpu",
    headline="F1",
)

_EVERY = KAIST, CITYPERSONS, CROWDHUMAN, WIDERFACE, LVIS_FIXED, DOTA, VISDRONE, CROWDPOSE, NWPU
BY_NAME = {rules.name: rules for rules in _EVERY}
