"""The line scanner against the plain reader."""

import random

from common import INTERPRETED

from detmap.io.parsing.text_lines import read_lines, split_line
from detmap.support.spelling import canonical

NUMBERS = "7 1 2 12.25 0.5 .5 5. 05 -3 +3 1e-3 1E 0.12345678901234567 1,5 1.5.3 1-2 nan"
WORDS = [*NUMBERS.split(), *'é-.#;,"\x0b\0', "cat", "difficult"]


def test_mutated_lines(save):
    rng, lines = random.Random(0), ["first 1 2 3 4"]
    for _ in range(200 if INTERPRETED else 20_000):
        words = [
            rng.choice(["7", "cat", "hot dog"]),
            *rng.choices(["0.5", "12.25", "3", "123.4567"], k=5),
        ]
        for _ in range(rng.randrange(3)):
            words.insert(rng.randrange(len(words) + 1), rng.choice(WORDS))
        lines.append(
            "".join(
                rng.choice([" "] * 9 + ["", "\t", "  "]) + word
                for word in words[: rng.choice([1, 9, 9, 9])]
            )
        )
    scanned = read_lines(
        [str(save("a.txt", "".join(line + rng.choice(["\n", "\r\n", "\n\n"]) for line in lines)))],
        "a",
    )
    expected = [parts for parts in map(split_line, lines) if parts and parts[0]]
    assert len(scanned) == len(expected)
    for row, (label, numbers, difficult) in enumerate(expected):
        found = scanned.numbers[scanned.first[row] :][: scanned.count[row]].tolist()
        assert (scanned.label.at(row), repr(found), scanned.difficult[row]) == (
            canonical(" ".join(label.split())),
            repr(numbers),
            difficult,
        )
