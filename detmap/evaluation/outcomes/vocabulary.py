"""What can become of a detection or an object."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from detmap.support.dtypes import Array, Bools, Bytes

NONE = -1  # in place of a row, an image or a class


class Outcome(IntEnum):
    """The first six are TIDE's kinds of error (Bolya, Foley, Hays and Hoffman, 2020)."""

    CLASS = 0
    LOCALISATION = 1
    BOTH = 2
    DUPLICATE = 3
    BACKGROUND = 4
    MISSED = 5
    HIT = 6
    IGNORED = 7
    # With CLASS and LOCALISATION, the reasons for a miss.
    LOW_SCORE = 8
    UNSEEN = 9

    @property
    def word(self) -> str:
        """As tables and JSON have it."""
        return self.name.lower().replace("_", " ")


MEANINGS = {
    Outcome.CLASS: "on an object, with another class",
    Outcome.LOCALISATION: "the right class, but too little overlap",
    Outcome.BOTH: "another class, and too little overlap",
    Outcome.DUPLICATE: "on an object that was already found",
    Outcome.BACKGROUND: "on no object",
    Outcome.MISSED: "objects that no detection explains",
}
ERRORS = list(MEANINGS)
FALSE_POSITIVES = ERRORS[:-1]


def among(outcome: Bytes, wanted: list[Outcome]) -> Bools:
    return np.asarray(np.isin(np.arange(len(Outcome)), wanted).take(outcome))


def in_words(outcome: Bytes) -> Array:
    return np.asarray(np.array([each.word for each in Outcome], object)[outcome])
