"""Settings of the stages."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from models.config import MOST_DAYS, OBJECTIVES, PAPER_SIZES, CandidateConfig, Config, RankerConfig, ScoreWeights

DAY = 86_400_000  # ms
_UNITS = {"ms": "milliseconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(ms|s|m|h|d)", str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a duration; give a number and a unit, such as 500ms, 10s, 5m, 2h or 1d")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})


Duration = Annotated[timedelta, BeforeValidator(_duration)]


def milliseconds(duration: timedelta) -> int:
    return duration // timedelta(milliseconds=1)


class StreamConfig(Config):
    seed: int = Field(default=0, ge=0, lt=2**32)
    join_window: Duration = Field(default=timedelta(minutes=5), gt=timedelta(0))
    correction_horizon: Duration = timedelta(hours=6)
    actions: dict[str, Literal["like", "dislike", "share"]] = Field(default_factory=dict)
    objectives: dict[Annotated[str, Field(pattern=r"^[\w-]{1,64}$")], float] = Field(
        default_factory=dict, max_length=16
    )
    watched_share: float = Field(default=0.5, ge=0)
    retrain_watches: int = Field(default=5000, ge=1)
    max_videos: int = Field(default=2_000_000, ge=10_000)
    max_held_rows: int = Field(default=500_000, ge=1000)
    max_statistics_rows: int = Field(default=4_000_000, ge=10_000)
    max_together_videos: int = Field(default=200_000, ge=1000)
    row_lifetime_days: int = Field(default=90, ge=1, lt=MOST_DAYS)
    sizes: Literal["small", "paper"] = "small"
    weights: ScoreWeights = ScoreWeights()
    ranker: RankerConfig = RankerConfig()
    candidates: CandidateConfig = CandidateConfig()

    @property
    def feedback_names(self) -> dict[str, str]:
        """The site's own, each with the objective that it counts towards."""
        return self.actions | {name: name for name in self.objectives}

    @model_validator(mode="before")
    @classmethod
    def _sized(cls, given: Any) -> Any:
        """Sizes that are set one by one come before the preset."""
        if not isinstance(given, dict) or given.get("sizes") != "paper":
            return given
        tables = {model: own for model in PAPER_SIZES if isinstance(own := given.get(model, {}), dict)}
        return given | {model: PAPER_SIZES[model] | own for model, own in tables.items()}

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if taken := sorted(self.objectives.keys() & {*OBJECTIVES, *self.actions}):
            raise ValueError(f"`objectives` can't have {taken[0]!r}, which is built in or is in `actions`")
        return self
