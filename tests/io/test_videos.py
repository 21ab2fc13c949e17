"""MOT's, VisDrone's and CVAT's videos, and KITTI's neighbours, as their own scripts score them."""

import pytest
from oracle import quietly
from writers import line

import detmap
from detmap import InputError

PERSON = [100, 100, 50, 120]
OTHER = [600, 100, 300, 400]
MOT_NAMES = (
    "pedestrian\nperson on vehicle\ncar\nbicycle\nmotorbike\nvehicle\nstatic person\ndistractor"
)


def rows(*each):
    return "".join(line(*cells, separator=",") for cells in each)


def scored(*sides, **options):
    result = quietly(detmap.evaluate, *sides, **options)
    return round(result.metrics["AP"], 6)


@pytest.fixture
def mot(save):
    """One pedestrian, who is found last, and one other box of some class."""

    def write(label, *boxes, video="MOT17-02"):
        truth = rows([1, 1, *PERSON, 1, 1, 0.4], [1, 2, *OTHER, 0, label, 1])
        found = rows([1, -1, *PERSON, 0.5], *([1, -1, *box, 0.9] for box in boxes))
        return save(f"{video}/gt/gt.txt", truth), save(f"{video}/det/det.txt", found)

    return write


@pytest.mark.parametrize("video", ["MOT16-02", "MOT17-02-DPM", "MOT20-01"])
@pytest.mark.parametrize("label", range(1, 14))
def test_each_editions_distractors(video, label, mot):
    excuses = label in (2, 7, 8, 12) or (label == 6 and video.startswith("MOT20"))
    assert scored(*mot(label, OTHER, video=video)) == (1 if excuses else 0.5)


def test_distractors_that_are_found_get_no_warning(save):
    frames = range(1, 9)
    truth = rows(
        *(row for n in frames for row in ([n, 1, *PERSON, 1, 1, 1], [n, 2, *OTHER, 0, 7, 1]))
    )
    found = rows(
        *([n, -1, box[0] + n, *box[1:], n / 10] for n in frames for box in (PERSON, OTHER))
    )
    assert not detmap.evaluate(save("gt.txt", truth), save("det.txt", found)).warnings


def test_the_edition_may_be_in_seqinfo_alone(mot, save):
    files = mot(6, OTHER, video="clip")
    assert "MOT20" in " ".join(detmap.evaluate(*files).deviations)
    save("clip/seqinfo.ini", "[Sequence]\nName = MOT20-03\nSEQLENGTH = 9\n")
    result = detmap.evaluate(*files)
    assert (round(result.metrics["AP"], 6), len(result.matches.images)) == (1, 9)


@pytest.mark.parametrize("protocol", ["coco", "voc", "ultralytics"])
@pytest.mark.parametrize(
    ("boxes", "ap"),
    [([[600, 100, 300, 240]], 1), ([[620, 120, 50, 120]], 0.5), ([OTHER, OTHER], 0.5)],
    ids=["IoU 0.6", "inside", "twice"],
)
def test_a_distractor_excuses_one_detection_by_iou(boxes, ap, protocol, mot):
    ceiling = scored(*mot(8), protocol=protocol)
    assert scored(*mot(8, *boxes), protocol=protocol) == pytest.approx(ap * ceiling)


def test_distractors_in_every_count(mot):
    files = mot(7, OTHER, [620, 120, 50, 120])
    evaluation = detmap.evaluate(*files)
    [row] = evaluation.outcomes(confidence=0).counts(by="class")
    assert (row.objects, row.tp, row.fp) == (1, 1, 1)
    assert detmap.evaluate(*files, ignore="visibility < 0.3").metrics["AP"] == 0.5
    evaluator = detmap.Evaluator(gt=files[0], box_format="xywh")
    boxes = [PERSON, OTHER, [620, 120, 50, 120]]
    evaluator.update(
        [{"image_id": 1, "boxes": boxes, "labels": [1] * 3, "scores": [0.5, 0.9, 0.9]}]
    )
    assert evaluator.compute().metrics["AP"] == 0.5


@pytest.mark.parametrize(("names", "ap"), [(MOT_NAMES, 1), ("\n".join("abcdefgh"), 0.5)])
def test_a_list_of_names_says_whose_classes_they_are(names, ap, mot, save):
    save("MOT17-02/gt/labels.txt", names)
    assert scored(*mot(7, OTHER)) == ap


def test_mot15_leaves_out_lines_with_no_confidence(save):
    truth = save("gt.txt", rows([1, 1, *PERSON, 1, -1, -1, -1], [1, 2, *OTHER, 0, -1, -1, -1]))
    assert scored(truth, save("a.txt", rows([1, -1, *PERSON, 0.5, -1, -1, -1]))) == 1
    assert scored(truth, save("b.txt", rows([1, -1, *PERSON, 0.5], [1, -1, *OTHER, 0.9]))) == 0.5


@pytest.mark.parametrize("videos", [["uav1"], ["uav1", "uav2"]])
@pytest.mark.parametrize("protocol", ["coco", "visdrone"])
def test_visdrones_videos(videos, protocol, save):
    for video in videos:
        truth = save(
            f"gt/{video}.txt", rows([2, 1, *PERSON, 1, 4, 0, 1], [2, 0, *OTHER, 0, 0, 0, 0])
        )
        inside = [2, -1, 700, 200, 50, 40, 0.9, 4, -1, -1]
        found = save(f"dt/{video}.txt", rows([2, -1, *PERSON, 0.5, 4, -1, -1], inside))
    for sides in (truth, found), (truth.parent, found.parent):
        result = quietly(detmap.evaluate, *sides, protocol=protocol)
        assert (round(result.metrics["AP"], 6), result.reading.gt.format) == (1, "visdrone")


def moving(frame):
    return [100 + 20 * frame, 100, 50, 120]


def cvat_video(frames, last=None):
    ends = f"<start_frame>{frames[0]}</start_frame><stop_frame>{last or frames[-1]}</stop_frame>"
    meta = f"<meta><task>{ends}<frame_filter>step={frames.step}</frame_filter></task></meta>"
    boxes = "".join(
        f'<box frame="{n}" outside="0" xtl="{moving(n)[0]}" ytl="100" xbr="{moving(n)[0] + 50}" ybr="220"/>'
        for n in frames
    )
    return f'<annotations>{meta}<track label="person">{boxes}</track></annotations>'


@pytest.mark.parametrize(
    ("task", "numbers"),
    [
        (range(4), [1, 2, 3, 4]),
        (range(4), [0, 1, 2, 3]),
        (range(10, 20, 3), [11, 14, 17, 20]),
        (range(10, 20, 3), [1, 2, 3, 4]),
    ],
)
def test_cvats_frames_against_mots(task, numbers, save):
    found = rows(*([n, -1, *moving(frame), 0.9] for n, frame in zip(numbers, task, strict=True)))
    assert scored(save("a.xml", cvat_video(task)), save("det.txt", found)) == 1


def test_frames_that_fit_the_video_and_the_task_are_asked_about(save):
    found = save("det.txt", rows([4, -1, *moving(3), 0.9]))
    with pytest.raises(InputError, match="the video's frames or the task's"):
        detmap.evaluate(save("a.xml", cvat_video(range(2, 9))), found)


@pytest.mark.parametrize("first", [0, 1])
def test_frames_that_were_exported_as_images(first, save):
    truth = {
        "images": [{"id": 7 - n, "file_name": f"frame_{n + first:06}.PNG"} for n in range(3)],
        "annotations": [{"image_id": 7 - n, "category_id": 1, "bbox": moving(n)} for n in range(3)],
    }
    assert (
        scored(truth, save("det.txt", rows(*([n + 1, -1, *moving(n), 1] for n in range(3))))) == 1
    )


def test_frames_without_boxes_cost_nothing_past_a_limit(save):
    found = save("det.txt", rows([1, -1, *moving(0), 0.5], [77, -1, *OTHER, 0.9]))
    as_mot = save("gt.txt", rows([1, 1, *moving(0), 1, 1, 1], [10**12, 1, *OTHER, 0, 8, 1]))
    for truth in as_mot, save("a.xml", cvat_video(range(1), last=10**12)):
        result = quietly(detmap.evaluate, truth, found)
        assert result.metrics["AP"] == 0.5 and len(result.matches.images) <= 3
        with pytest.raises(InputError, match="limit is 100,000"):
            detmap.evaluate(truth, found, metrics=["MR"])


@pytest.mark.parametrize(("name", "neighbour"), [("Car", "Van"), ("Pedestrian", "Person_sitting")])
def test_kittis_neighbouring_classes(name, neighbour, save):
    def label(name, left, *score, size=1.5):
        return line(name, 0, 0, -1.5, left, 100, left + 100, 180, *[size] * 3, 1, 1, 20, 0, *score)

    truth = save("gt/0.txt", label(name, 100) + label(neighbour, 400)).parent
    found = save("dt/0.txt", label(name, 100, 0.8) + label(name, 400, 0.9)).parent
    assert scored(truth, found) == 1
    assert scored(truth, found, classes=[name, neighbour]) == 0.25
    save("gt/0.txt", label(name, 100, size=0) + label(neighbour, 400, size=0))
    assert scored(truth, found) == 0.25


def test_a_broken_line_is_not_left_out_for_its_confidence(save):
    truth = save(
        "gt.txt", rows([1, 1, *PERSON, 1, 1, 1], [2, 1, *PERSON, 1, 1, 1], [3, *PERSON, 1, 0])
    )
    with pytest.raises(InputError, match="line 3"):
        detmap.evaluate(truth, [])


@pytest.mark.parametrize(
    "text", ["0,-1,1,1,9,9,1\n1,-1,1,1,9,9,1\n", "frame,x,y,w,h,score\n0,1,1,9,9,1\n1,1,1,9,9,1\n"]
)
def test_detections_that_count_from_0_against_mot(text, mot, save):
    with pytest.raises(InputError, match="counts frames from 1"):
        detmap.evaluate(mot(7)[0], save("found.txt", text))
