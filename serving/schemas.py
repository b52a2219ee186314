"""The shapes of requests and replies."""

from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from streams.events import MAX_SLATE, Attrs
from streams.policy import NO_FILTER, Filter, Id


def _context(context: dict[str, Any]) -> Attrs:
    try:
        checked: Attrs = msgspec.json.decode(msgspec.json.encode(context), type=Attrs)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return checked


Context = Annotated[dict[str, Any], AfterValidator(_context)]
MAX_LIST = 1000


class _Filtered(Filter):
    model_config = ConfigDict(extra="ignore")

    surface: Id | None = Field(default=None, description="As in the impression's context. It may name a preset.")

    @property
    def filter(self) -> Filter:
        parts = {name: getattr(self, name) for name in self.model_fields_set & Filter.model_fields.keys()}
        return NO_FILTER.model_copy(update=parts) if parts else NO_FILTER


class SimilarQuery(_Filtered):
    n: int = Field(default=10, ge=1, le=MAX_LIST)


class _Ask(_Filtered):
    user: Id
    current: Id | None = Field(default=None, description="The video being watched")
    device: Id | None = None
    personalize: bool = Field(default=True, description="False uses nothing that is held about the user")
    explain: bool = Field(
        default=False, description="Add each video's sources and predictions, and the watch that led to it"
    )


class ListQuery(_Ask):
    n: int = Field(default=10, ge=1, le=MAX_LIST)
    cursor: str | None = Field(default=None, max_length=11 * MAX_LIST, description="From the reply for the page before")


class ListRequest(ListQuery):
    context: Context | None = None


class RankRequest(_Ask):
    videos: list[Id] = Field(max_length=MAX_SLATE)
    context: Context | None = None


class ListedVideo(BaseModel):
    video: str
    score: float
    title: str | None = None
    sources: list[str] | None = None
    predictions: dict[str, float] | None = None
    because: str | None = None
    propensity: float | None = Field(default=None, description="Of an explored video, the chance that it had")


class VideoList(BaseModel):
    request: str
    videos: list[ListedVideo]
    cursor: str | None
    model: str
    arm: str | None = None


class Rejected(BaseModel):
    index: int
    reason: str


class Receipt(BaseModel):
    accepted: int
    rejected: list[Rejected]


class UserReply(BaseModel):
    user: str
    impressions: int = Field(description="Videos shown")
    watches: int = Field(description="Viewings that were not skipped")
    history: list[str] = Field(description="Watched videos, newest first")
    titles: dict[str, str]
    searches: list[str] = Field(description="Newest first")
    attrs: dict[str, Any]
    visitors: list[str] = Field(description="The ids that they had before signing in")


class Estimate(BaseModel):
    value: float
    low: float | None
    high: float | None


class ArmResult(BaseModel):
    arm: str
    share: float
    users: int
    metrics: dict[str, Estimate]
    difference: Estimate | None = Field(description="In the primary metric, from the first arm")


class ExperimentResult(BaseModel):
    name: str
    primary: str
    end: int
    arms: list[ArmResult]
    split_p_value: float
    crossed: int = Field(description="Impressions that named another arm than their user's first")
    winner: str | None
    verdict: str


class ModelVersion(BaseModel):
    version: str
    written: int
    learned_until: int
    examples: int
    gate: str
    pinned: bool


class Problem(BaseModel):
    detail: str
