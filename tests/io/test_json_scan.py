"""The scanner against the library reader: the same columns or the same refusal, and no crash."""

import json
import random
from unittest import mock

import numpy as np
import pytest
from common import INTERPRETED
from hypothesis import given, settings
from hypothesis import strategies as st

from detmap import InputError
from detmap.io.formats import coco
from detmap.io.parsing import json_parse, json_scan
from detmap.kernels.decimals import PADDING, REFUSED
from detmap.kernels.json_records import end_of_value

NUMBERS = st.integers(-5, 700) | st.floats(-1e6, 1e6).filter(lambda v: v == 0 or abs(v) > 1e-60)
TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=12) | st.just('"},{"image_id": 1')
ANYTHING = st.recursive(
    NUMBERS | TEXT | st.booleans() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["image_id", "é", "bbox"]), inner)
    ),
    max_leaves=8,
)


@st.composite
def documents(draw):
    """Return JSON text that the scanner must take, in one of the layouts people write."""
    ids = draw(st.sampled_from([st.integers(0, 2**63 - 1), st.integers(0, 3).map(float), TEXT]))
    optional = {
        "score": NUMBERS,
        "area": NUMBERS,
        "id": ids,
        "file_name": TEXT,
        "bbox_": ANYTHING,
        "i": ANYTHING,
    }
    optional |= dict.fromkeys(
        ["iscrowd", "ignore", "difficult"], st.sampled_from([0, 1, True, False])
    )
    required = {
        "image_id": ids,
        "category_id": ids,
        "bbox": st.lists(NUMBERS, min_size=4, max_size=4),
    }
    if name := draw(st.sampled_from([None, "category_name", "class_name"])):
        required[name] = TEXT
    rows = draw(
        st.lists(st.fixed_dictionaries(required, optional=optional), min_size=1, max_size=8)
    )
    rows = [dict(draw(st.permutations(list(row.items())))) for row in rows]
    encode = json.JSONEncoder(
        indent=draw(st.sampled_from([None, None, 2, 9, "\t"])),
        separators=draw(st.sampled_from([(",", ":"), (", ", ": "), (" ,\r\n", " : ")])),
        ensure_ascii=draw(st.booleans()),
    ).encode
    sections = [
        ("annotations", rows),
        (
            "images",
            draw(st.lists(st.fixed_dictionaries({"x": ANYTHING, "id": NUMBERS}), max_size=2)),
        ),
        ("info", draw(ANYTHING)),
        ("categories", []),
    ]
    layouts = (
        encode(rows),
        "\n".join(map(encode, rows)),
        encode(dict(draw(st.permutations(sections)))),
    )
    return (
        draw(st.sampled_from(["", "\ufeff", " \n"]))
        + draw(st.sampled_from(layouts))
        + draw(st.sampled_from(["", "\n"]))
    )


def columns(records):
    def spelled(keys):
        return keys and [keys.values[code] for code in keys.codes]

    return {
        "keys": [spelled(keys) for keys in (records.image, records.label, records.file_name)],
        "names": spelled(records.label_names),
        "boxes": np.nan_to_num(records.boxes, nan=-7.7).tolist(),
        "numbers": {
            name: np.nan_to_num(c, nan=-7.7).tolist() for name, c in records.numbers.items()
        },
        "ids": None if records.ids is None else records.ids.tolist(),
        "rest": [records.images and list(records.images), records.categories],
        "faults": {(row, f.problem(row)) for f in records.faults for row in f.rows.tolist()},
    }


def by_library(path, role):
    return columns(coco.from_parsed(json_parse.parse(path, "x"), "x", role))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_scan, "BLOCK_BYTES", 97)
    monkeypatch.setattr(json_scan, "SLACK_BYTES", 60)


@pytest.mark.parametrize("blocks", ["whole", "small"])
def test_ordinary_files_take_the_fast_path(save, request, blocks):
    if blocks == "small":
        request.getfixturevalue("small_blocks")

    @given(documents(), st.sampled_from(["annotation", "detection"]))
    def check(text, role):
        path = save("x.json", text)
        assert columns(json_scan.scan(path, "x", role)) == by_library(path, role)

    check()


RECORD = {
    "image_id": 12,
    "category_id": 3,
    "bbox": [0.5, 10, 123.456, 1e-05],
    "score": 0.12345678901234567,
}
EXTRAS = {
    "segmentation": [[10.25, 0.5, 300, -1.5e3], []],
    "x": {"a": [None, True, 'é\\"\n']},
    "iscrowd": False,
    "id": 7,
}
SEEDS = [
    json.dumps([RECORD, RECORD | EXTRAS, RECORD]),
    json.dumps(
        [RECORD | {"image_id": "a/é", "file_name": "b.jpg"}] * 3, indent=1, ensure_ascii=False
    ),
    json.dumps([RECORD | {"category_name": "nut"}, RECORD | {"class_name": "bolt"}]),
    "\n".join([json.dumps(RECORD, separators=(",", ":"))] * 3),
    json.dumps(
        {"images": [{"id": 1}], "annotations": [RECORD | EXTRAS] * 2, "categories": [], "n": 12}
    ),
]
TOKENS = [
    *(bytes([byte]) for byte in b'{}[],:"\\ \n\t0159.-+eEu\x00\x1f\x7f\x80\xff'),
    *b'NaN null true 1e999 00 .0 \\u0062 \\ud800 "bbox": "score":2, "id":"x", "annotations":[],'.split(),
    b"9" * 25,
    b"[" * 70,
]


@pytest.mark.long
@pytest.mark.parametrize("blocks", ["whole", "small"])
def test_mutated_files(tmp_path, request, blocks):
    if blocks == "small":
        request.getfixturevalue("small_blocks")
    rng, path, taken = random.Random(blocks), tmp_path / "x.json", 0
    rounds = 150 if INTERPRETED else 3000
    for _ in range(rounds):
        data = bytearray(rng.choice(SEEDS).encode())
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
            new = rng.choice([b"", rng.choice(TOKENS), rng.choice(TOKENS), data[other : other + 9]])
            data[at : at + rng.choice([0, 0, 0, 1, 1, 1, 3, len(data)])] = new
        path.write_bytes(data)
        role = rng.choice(["annotation", "detection"])
        try:
            scanned = json_scan.scan(path, "x", role)
        except (json_scan.Unrecognised, InputError):
            try:
                by_library(path, role)
            except InputError:
                continue
        else:
            assert columns(scanned) == by_library(path, role), bytes(data)
            taken += 1
    assert rounds / 20 < taken < rounds / 2


@pytest.mark.parametrize("dataset", [False, True])
def test_both_readers_share_the_limit_on_nesting(save, dataset):
    def nested(depth):
        extra = "[" * (depth - 2 - dataset) + "]" * (depth - 2 - dataset)
        rows = f'[{json.dumps(RECORD)[:-1]}, "x": {extra}}}]'
        return save("x.json", f'{{"annotations": {rows}}}' if dataset else rows)

    assert columns(json_scan.scan(nested(64), "x", "detection")) == by_library(
        nested(64), "detection"
    )
    with pytest.raises(InputError, match="more than 64 deep"):
        coco.from_file(nested(65), "x", "detection")


@pytest.mark.parametrize("blocks", ["whole", "small"])
@pytest.mark.parametrize(
    ("record", "is_odd"),
    [
        (RECORD | {"score": None, "image_id": -3}, False),
        (RECORD | {"score": "0.5"}, True),
        (RECORD | {"score": float("nan")}, True),
        (RECORD | {"image_id": "12"}, True),
        (RECORD | {"bbox": None}, True),
        (None, True),
    ],
)
def test_only_an_odd_record_goes_to_the_library(record, is_odd, blocks, save, request):
    if blocks == "small":
        request.getfixturevalue("small_blocks")
    path = save("x.json", [RECORD] * 5 + [record] + [RECORD] * 5)
    with mock.patch.object(json_scan, "from_rows", wraps=json_scan.from_rows) as library:
        assert columns(json_scan.scan(path, "x", "detection")) == by_library(path, "detection")
    assert [len(call.args[0]) for call in library.call_args_list] == [1] * is_odd


@given(
    st.lists(st.text("0019., ", max_size=5) | st.sampled_from(["12.5", " 0.25", "3"]), max_size=40)
)
@settings(max_examples=10 * settings.default.max_examples)
def test_a_list_of_numbers_is_skipped_only_if_it_is_json(items):
    text = f"[{'10.5, ' * (len(items) % 13)}{','.join(items[: len(items) % 5] + ['7'] * 20)}]"
    try:
        expected = len(text) if json.loads(text) else None
    except ValueError:
        expected = REFUSED
    assert end_of_value(np.frombuffer(text.encode() + bytes(PADDING), np.uint8), 9) == expected


def test_a_record_longer_than_a_block(save, small_blocks):
    path = save("x.json", [RECORD, RECORD | {"segmentation": [[1.5] * 900]}, RECORD])
    assert columns(json_scan.scan(path, "x", "detection")) == by_library(path, "detection")
