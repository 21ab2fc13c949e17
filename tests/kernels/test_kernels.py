"""Each kernel beside a plain oracle. Matching and curves are also covered in their own files."""

import math
from decimal import Decimal

import numpy as np
import pytest
from common import INTERPRETED
from hypothesis import example, given
from hypothesis import strategies as st
from oracle import iou
from scenes import BOXES

from detmap.geometry import boxes
from detmap.io.parsing import json_scan
from detmap.kernels import grouping
from detmap.kernels.boxes import count_unsound
from detmap.kernels.json_text import first_too_deep


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 5)))
def test_distinct_integers(values):
    codes, distinct = grouping.distinct(np.array(values, np.int64))
    assert distinct.tolist() == list(dict.fromkeys(values))
    assert distinct[codes].tolist() == values


def test_distinct_outgrows_its_first_table():
    values = np.arange(9000).repeat(2)[::-1] << 32
    codes, distinct = grouping.distinct(values)
    assert len(distinct) == 9000
    assert (distinct[codes] == values).all()


@given(st.lists(st.binary(max_size=3) | st.sampled_from([b"a", b"ab", b"b"])))
def test_distinct_texts(pieces):
    lengths = np.array(list(map(len, pieces)), np.int64)
    text = np.frombuffer(b"".join(pieces), np.uint8)
    codes, texts = grouping.Texts(text, (np.cumsum(lengths) - lengths) << 32 | lengths).distinct()
    assert texts.pieces() == list(dict.fromkeys(pieces))
    assert [texts.pieces()[code] for code in codes] == pieces


NEIGHBOURS = st.integers(0, 40).map(lambda step: 0.5 + step * 2.0**-53)


@given(st.lists(st.tuples(st.integers(0, 2), NEIGHBOURS | st.floats(allow_nan=False)), max_size=90))
@example([(0, 0.0), (0, -0.0), (0, 0.0)])
@example([(0, 0.5 + (step * 7 % 40) * 2.0**-53) for step in range(80)])
def test_groups_are_ranked_stably(rows):
    codes, scores = np.array([r[0] for r in rows], np.int32), np.array([r[1] for r in rows])
    order, starts = grouping.group(codes, 3)
    assert order.tolist() == sorted(range(len(rows)), key=lambda row: rows[row][0])
    assert starts.tolist() == [sum(code < bound for code in codes) for bound in range(4)]
    ranked, ranked_starts, ranked_scores = grouping.rank(codes, 3, scores)
    assert ranked_starts.tolist() == starts.tolist()
    assert ranked.tolist() == sorted(
        range(len(rows)), key=lambda row: (rows[row][0], -rows[row][1])
    )
    assert ranked_scores.tolist() == scores[ranked].tolist()


def pairs_found(found, objects, arithmetic, lowest):
    shapes = [
        boxes.measure(
            np.array(side, float), np.arange(len(side), dtype=np.int32), "xywh", arithmetic
        )
        for side in (found, objects)
    ]
    regions, starts = np.arange(len(objects)) % 5 == 4, np.array([0, len(objects)])
    groups, pairs = np.zeros(len(found), np.int32), {}
    for batch in boxes.overlapping_pairs(
        shapes[0], groups, shapes[1], regions, starts, arithmetic=arithmetic, lowest=lowest
    ):
        start = 0
        for row in range(batch.first, batch.end):
            pairs |= {
                (row, batch.targets[at]): batch.overlaps[at] for at in range(start, batch.ends[row])
            }
            start = batch.ends[row]
    return pairs


def pairs_expected(found, objects, arithmetic, lowest):
    every = {
        (row, target): iou(one, other, arithmetic, region=target % 5 == 4)
        for row, one in enumerate(found)
        for target, other in enumerate(objects)
    }
    return {pair: overlap for pair, overlap in every.items() if overlap >= lowest}


ARITHMETICS = ["float64", "float32", "pixels"]


@given(
    st.lists(BOXES, min_size=1, max_size=6),
    st.lists(BOXES, min_size=1, max_size=8) | st.lists(BOXES, min_size=9, max_size=40),
    st.sampled_from(ARITHMETICS),
    st.sampled_from([0.0, 0.01, 0.5]),
)
def test_pairs_are_those_that_trying_all_finds(found, objects, arithmetic, lowest):
    assert pairs_found(found, objects, arithmetic, lowest) == pairs_expected(
        found, objects, arithmetic, lowest
    )


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("origin", [0, 3e7])
@pytest.mark.parametrize("count", [17, 256, 257, 300 if INTERPRETED else 4200])
def test_trees_of_every_depth_miss_no_pair(count, origin, arithmetic):
    rng = np.random.default_rng(count)
    found, objects = (
        np.c_[origin + rng.random((n, 2)) * 90, rng.random((n, 2)) * 20].tolist()
        for n in (6, count)
    )
    assert pairs_found(found, objects, arithmetic, 1e-6) == pairs_expected(
        found, objects, arithmetic, 1e-6
    )


@given(
    st.lists(st.lists(st.floats() | st.integers(-1, 3), min_size=4, max_size=4), min_size=1),
    st.booleans(),
)
def test_unsound_boxes_are_counted(rows, corners):
    def sound(x, y, third, fourth):
        sizes = (third - x, fourth - y) if corners else (third, fourth)
        return all(abs(value) <= 1e15 for value in (x, y, third, fourth)) and min(sizes) >= 0

    assert count_unsound(np.array(rows, float), corners, 1e15) == sum(
        not sound(*row) for row in rows
    )


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("[" * 64, -1),
        ("[{" * 33, 64),
        ('"' + "[" * 99, -1),
        ('"\\"' + "[" * 99, -1),
        ('"\\\\"' + "[" * 65, 68),
        ("[]" * 99, -1),
    ],
)
def test_depth_counts_only_brackets_outside_strings(text, place):
    assert first_too_deep(np.frombuffer(text.encode(), np.uint8)) == place


def test_decimals_round_as_float_does(save):
    rng, count = np.random.default_rng(1), 40 if INTERPRETED else 20_000
    values = (rng.random(count) * 10.0 ** rng.integers(-30, 30, count)).tolist()
    spellings = [
        "0",
        "-0.0",
        "1E5",
        "1e+22",
        "9007199254740993",
        "0.000000000000000000001234",
        "1.0e-45",
    ]
    for value, digits in zip(values, rng.integers(1, 19, count).tolist(), strict=True):
        halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        spellings += [
            repr(value),
            repr(float(np.float32(-value))),
            f"{value:.{digits}e}",
            f"{halfway:.18e}",
        ]
        spellings += [
            f"{value % 1000:.{digits % 7}f}",
            f"{Decimal(value):.30e}",
            str(2**53 + digits * 2 + 1),
        ]
    rows = (
        f'{{"image_id":1,"category_id":1,"bbox":[0,0,1,1],"score":{text}}}' for text in spellings
    )
    records = json_scan.scan(save("dt.json", "\n".join(rows)), "dt", "detection")
    assert records.numbers["score"].tolist() == list(map(float, spellings))
