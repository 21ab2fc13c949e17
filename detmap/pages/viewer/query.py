"""A view, as the page's address holds it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from detmap.errors import InputError, show
from detmap.evaluation.outcomes.vocabulary import ERRORS, FALSE_POSITIVES, Outcome

# A miss that no detection explains goes by its reason.
OUTCOME_FILTERS = {
    "error": [*ERRORS, Outcome.UNSEEN],
    "false": FALSE_POSITIVES,
    **{kind.word: [kind] for kind in (*FALSE_POSITIVES, Outcome.HIT, Outcome.IGNORED)},
    "missed": [Outcome.MISSED, Outcome.UNSEEN],
    "unexplained": [Outcome.UNSEEN],
}
THUMBNAIL, LARGE = 420, 4096  # pixels
Kind = TypeVar("Kind", bound="_Checked")
Share = Annotated[float, Field(ge=0, le=1)]
Extent = Annotated[float, Field(ge=1e-5, le=1)]


class _Checked(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def of(cls: type[Kind], given: Mapping[str, str]) -> Kind:
        try:
            return cls.model_validate({key: value for key, value in given.items() if value})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{first['loc'][0]} is {show(first['input'])}. {first['msg']}."
            ) from None


class PhotoQuery(_Checked):
    side: int = Field(THUMBNAIL, ge=1, le=LARGE)
    part: Annotated[
        tuple[Share, Share, Extent, Extent], BeforeValidator(lambda text: text.split(","))
    ] = (0, 0, 1, 1)


class LabelsQuery(_Checked):
    kind: str | None = None
    label: str | None = Field(None, alias="class")
    decided: Literal["accept", "reject", "open"] | None = None
    page: int = Field(1, ge=1)


class Decision(_Checked):
    issue: int = Field(ge=0)
    decision: Literal["accept", "reject"] | None = None


class Query(_Checked):
    model: int | None = Field(None, ge=0)
    against: int | None = Field(None, ge=-1)  # the model beside it, or -1 for none
    iou: float | None = Field(None, gt=0, le=1)
    confidence: float | None = None
    against_confidence: float | None = None  # that of the model beside it

    # Of boxes.
    label: str | None = Field(None, alias="class")
    outcome: str | None = None
    true: str | None = None
    predicted: str | None = None
    min_score: float | None = None
    max_score: float | None = None
    min_size: float | None = None
    max_size: float | None = None
    change: Literal["worse", "better", "broken", "fixed"] | None = None
    # Of images.
    attribute: str | None = None
    value: str | None = None
    name: str | None = None

    show: Literal["overview", "images", "boxes"] = "images"
    sort: Literal["errors", "score", "lowest", "name"] = "errors"
    page: int = Field(1, ge=1)
    image: int | None = Field(None, ge=0)  # the one that is open, by its number
    box: str | None = Field(None, pattern=r"^[0-9]{1,4}-[0-9]{1,10}$")  # a model and its row

    @field_validator("outcome")
    @classmethod
    def _is_known(cls, outcome: str) -> str:
        if outcome not in OUTCOME_FILTERS:
            raise ValueError(f"give one of {', '.join(OUTCOME_FILTERS)}")
        return outcome

    @property
    def narrows_boxes(self) -> bool:
        return self.label is not None or self.narrows_within_class

    @property
    def narrows_within_class(self) -> bool:
        named = self.outcome, self.true, self.predicted
        bounds = self.min_score, self.max_score, self.min_size, self.max_size
        return self.change in ("broken", "fixed") or any(own is not None for own in named + bounds)
