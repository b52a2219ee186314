"""The shapes of requests and replies."""

from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from streams.events import MAX_ID_LENGTH, MAX_SLATE, Attrs, spelled


def _context(context: dict[str, Any]) -> Attrs:
    try:
        checked: Attrs = msgspec.json.decode(msgspec.json.encode(context), type=Attrs)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return checked


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH), BeforeValidator(spelled)]
Context = Annotated[dict[str, Any], AfterValidator(_context)]
MAX_LIST = 1000


class _Ask(BaseModel):
    user: Id
    current: Id | None = Field(default=None, description="The video being watched")
    device: Id | None = None
    surface: Id | None = None
    explain: bool = Field(default=False, description="Add each video's sources and predictions")


class ListQuery(_Ask):
    n: int = Field(default=10, ge=1, le=MAX_LIST)
    cursor: str | None = Field(default=None, max_length=11 * MAX_LIST, description="From the reply for the page before")
    exclude: list[Id] = Field(default_factory=list, max_length=10_000)
    tag: list[Id] = Field(default_factory=list, max_length=100, description="Only videos with any of these tags")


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


class VideoList(BaseModel):
    request: str
    videos: list[ListedVideo]
    cursor: str | None
    model: str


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
    searches: list[str] = Field(description="Newest first")
    attrs: dict[str, Any]


class Problem(BaseModel):
    detail: str
