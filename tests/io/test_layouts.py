"""Names files, column names, lists of images, and numbers whose layout no file states."""

import numpy as np
import pytest
from oracle import quietly
from PIL import Image
from writers import line

import detmap
from detmap import InputError

TRUTH = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 100}],
    "categories": [{"id": n, "name": name} for n, name in enumerate(["cat", "dog", "bird"])],
    "annotations": [
        {"image_id": 1, "category_id": 0, "bbox": [10, 10, 20, 20]},
        {"image_id": 1, "category_id": 1, "bbox": [20, 20, 60, 60]},
    ],
}
CAT = [0.2, 0.2, 0.2, 0.2]
DOG = [0.5, 0.5, 0.6, 0.6]


def scored(*sides, **options):
    return round(quietly(detmap.evaluate, *sides, **options).metrics["AP"], 6)


@pytest.mark.parametrize("option", ["names", "class_map"])
def test_a_blank_line_among_names_is_asked_about(option, save):
    run = save("run/a.txt", line(0, *CAT, 0.9) + line(1, *DOG, 0.9)).parent
    for text in "cat\ndog\n\n\n", "cat\r\r\ndog\r\r\n":
        assert scored(TRUTH, run, **{option: save("names.txt", text)}) == 1
    with pytest.raises(InputError, match="line 2: a blank line"):
        detmap.evaluate(TRUTH, run, **{option: save("names.txt", "cat\n\ndog\nbird\n")})


@pytest.mark.parametrize("dog", [1, 2])
def test_the_labels_may_show_what_a_blank_line_is(dog, save):
    save("run/classes.txt", "cat\n\ndog\n")
    assert scored(TRUTH, save("run/a.txt", line(0, *CAT, 0.9) + line(dog, *DOG, 0.9)).parent) == 1


@pytest.mark.parametrize("label", ["labels", "Classes", "categories", "class_names", "names"])
def test_plural_column_names(label, save):
    rows = 'a.jpg,cat,"[10,10,20,20]",0.9\na.jpg,bird,"[20,20,60,60]",0.9\n'
    table = save("dt.csv", f"file_names,{label},boxes,confidences\n{rows}")
    assert scored(TRUTH, table, box_format="xywh") == 0.5
    with pytest.raises(InputError, match="nothing says what the four numbers"):
        detmap.evaluate(TRUTH, table)


def test_names_decide_where_an_id_has_several(save):
    rows = "1,0,cat,10,10,20,20,0.9\n1,0,dog,20,20,60,60,0.9\n"
    assert scored(TRUTH, save("dt.csv", f"image_id,class_id,class_name,x,y,w,h,score\n{rows}")) == 1


def submission(save, *words):
    return save("submission.csv", f"image_id,PredictionString\n1,{line(*words)}")


@pytest.mark.parametrize(
    "boxes",
    [
        ([10, 10, 30, 30], [20, 20, 80, 80]),
        ([10, 10, 20, 20], [20, 20, 60, 60]),
        ([20, 20, 20, 20], [50, 50, 60, 60]),
        ([0.1, 0.1, 0.3, 0.3], [0.2, 0.2, 0.8, 0.8]),
    ],
)
def test_the_objects_prove_kaggles_layout(boxes, save):
    assert scored(TRUTH, submission(save, 0, 0.9, *boxes[0], 1, 0.9, *boxes[1])) == 1


def test_a_layout_that_nothing_proves_is_asked_about(save):
    with pytest.raises(InputError, match="box_format="):
        detmap.evaluate(TRUTH, submission(save, *[0, 0.9, 85, 1, 90, 5] * 20))


@pytest.mark.long
def test_a_row_of_megabytes(save):
    assert (
        scored(TRUTH, submission(save, *[0, 0.91234, 10.001, 10.001, 30.001, 30.001] * 60_000))
        == 0.5
    )


EITHER = [0.4, 0.4, 0.5, 0.4, 0.55, 0.5, 0.5, 0.55, 0.42, 0.5]


def test_pose_or_polygon_is_asked_about_unless_something_says(save):
    labels = save("set/labels/a.txt", line(0, *EITHER)).parent
    with pytest.raises(InputError, match="polygon, or a box and its keypoints"):
        detmap.evaluate(labels, [])
    for stated, box in ("", [0.475, 0.475, 0.15, 0.15]), ("kpt_shape: [3, 2]", EITHER[:4]):
        save("set/data.yaml", f"names: [cat]\n{stated}")
        assert scored(labels, save("run/a.txt", line(0, *box, 0.9)).parent) == 1


@pytest.mark.parametrize(
    ("numbers", "box"),
    [
        ([*CAT, 0.8, 0.8, 2, 0.9, 0.9, 1], CAT),
        ([0.3, 0.3, 0.4, 0.3, 0.4, 0.4, 0.3, 0.4], [0.35, 0.35, 0.1, 0.1]),
        ([n + 0.4 for n in EITHER], [0.875, 0.875, 0.15, 0.15]),
    ],
    ids=["visibilities", "a rectangle", "no box in the frame"],
)
def test_numbers_that_prove_pose_or_polygon(numbers, box, save):
    labels = save("labels/a.txt", line(0, *numbers)).parent
    assert scored(labels, save("run/a.txt", line(0, *box, 0.9)).parent) == 1


def photo(save, name):
    Image.fromarray(np.zeros((100, 100), np.uint8)).save(save(name, b""))


@pytest.mark.parametrize("has_photos", [True, False])
@pytest.mark.parametrize("start", ["data/", "./", "/elsewhere/set/", "D:\\set\\"])
def test_a_list_of_images_from_another_place(start, has_photos, save):
    if has_photos:
        photo(save, "set/images/val/a.jpg")
    save("set/labels/val/a.txt", line(0, *CAT))
    save("set/val.txt", f"{start}images/val/a.jpg\n")
    truth = save("set/data.yaml", "path: .\nValidation: val.txt\nnames: [cat]\n")
    assert scored(truth, save("run/a.txt", line(0, *CAT, 0.9)).parent) == 1


def test_cvats_subsets_never_merge(save):
    save("set/obj_train_data/a.txt", line(0, *DOG))
    save("set/obj_valid_data/a.txt", line(0, *CAT))
    truth = save("set/obj.names", "cat\n").parent
    run = save("run/a.txt", line(0, *CAT, 0.9)).parent
    assert scored(truth, run, split="valid") == 1
    with pytest.raises(InputError, match="holds the splits 'train', 'valid'"):
        detmap.evaluate(truth, run)


@pytest.mark.parametrize("named", [{}, {"file_name": "f.jpg"}])
def test_a_bare_name_that_a_subfolder_has_too(named, save):
    for name in "f", "night/f":
        photo(save, f"images/val/{name}.jpg")
        save(f"labels/val/{name}.txt", line(0, *CAT))
    truth = save("data.yaml", "val: images/val\nnames: [cat]\n")
    row = {"image_id": "f", "category_id": 0, "bbox": [10, 10, 20, 20], "score": 0.9} | named
    with pytest.raises(InputError, match=r"fits several.*night/f\.jpg"):
        detmap.evaluate(truth, [row])
    for name in "f", "night_f":
        run = save(f"run/{name}.txt", line(0, *CAT, 0.9)).parent
    assert scored(truth, run) == 1


def test_labels_take_their_photos_names(save):
    photo(save, "set/images/a.png")
    result = detmap.evaluate(save("set/labels/a.txt", line(0, *CAT)).parent, [])
    assert result.matches.images.names == ["a.png"]


def test_a_data_yaml_with_no_labels_says_so(save):
    photo(save, "set/val/images/a.jpg")
    truth = save("set/data.yaml", "val: ../val/images\nnames: [cat]\n")
    assert "has a label file" in " ".join(quietly(detmap.evaluate, truth, []).warnings)
    save("set/val/labelTxt/a.txt", "0 0 0 9 9 9 9 0 cat 0\n")
    with pytest.raises(InputError, match=r"Give their folder, .*labelTxt"):
        detmap.evaluate(truth, [])


def test_wider_faces_list_is_not_taken_for_tracks(save):
    faces = "0--A/a.jpg\n1\n10 20 30 40 0 0 1 0 0 0 \n0--A/b.jpg\n0\n0 0 0 0 0 0 0 0 0 0 \n"
    save("run/0--A/a.txt", "a\n1\n10 20 30 40 0.5\n")
    run = save("run/0--A/b.txt", "b\n1\n10 20 30 40 0.9\n").parent.parent
    assert scored(save("wider_face_val_bbx_gt.txt", faces), run) == 0.5
