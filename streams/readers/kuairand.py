"""KuaiRand's logs and its user and video tables (Gao et al., 2022)."""

from collections.abc import Callable
from typing import Any

from streams.events import parse_time
from streams.readers.cells import attribute, flag, number

Row = dict[str, str]

_ACTIONS = {"is_like": "like", "is_hate": "dislike", "is_forward": "share"}
_VIDEO_ATTRS = ("video_type", "upload_type", "music_type", "server_width", "server_height")


class _Log:
    """A row is an impression of one video, and its outcome when play ended."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, row: Row) -> list[Any]:
        ts, played = parse_time(row["time_ms"]), number(row["play_time_ms"], "play_time_ms")
        user, video = row["user_id"], row["video_id"]
        name = f"{user}:{video}:{ts}"
        context = {"surface": row.get("tab") or None}
        impression = {
            "type": "impression",
            "id": name,
            "ts": ts / 1000,
            "user": user,
            "videos": [video],
            "context": context,
        }
        outcome = {"ts": (ts + played + 1) / 1000, "user": user, "video": video, "impression": name}
        watch = outcome | {
            "type": "watch",
            "id": name,
            "seconds": played / 1000,
            "skipped": not flag(row["is_click"], "is_click"),
        }
        actions = [action for column, action in _ACTIONS.items() if flag(row.get(column, "0"), column)]
        if name in self._seen:  # a repeated row can differ in play time, and its outcome could then come first
            return [impression]
        self._seen.add(name)
        return [impression, watch, *(outcome | {"type": "feedback", "id": f"{name}:{a}", "action": a} for a in actions)]


def _video(row: Row) -> list[Any]:
    duration = row.get("video_duration")
    return [
        {
            "type": "video",
            "video": row["video_id"],
            "channel": row["author_id"] or None,
            "tags": [tag.strip() for tag in row.get("tag", "").split(",") if tag.strip()],
            "duration": number(duration, "video_duration") / 1000 if duration else None,
            # A date in China, where the logs were taken.
            "published": f"{row['upload_dt'][:10]}T00:00+08:00" if row.get("upload_dt") else None,
            "attrs": {name: attribute(row[name]) for name in _VIDEO_ATTRS if name in row},
        }
    ]


def _user(row: Row) -> list[Any]:
    user = row.pop("user_id")
    # The one-hot columns hold category numbers, which must not be grouped by size.
    attrs = {
        name: (text.removesuffix(".0") or None) if "onehot" in name else attribute(text) for name, text in row.items()
    }
    return [{"type": "user", "user": user, "attrs": attrs}]


def for_header(header: list[str]) -> Callable[[Row], list[Any]] | None:
    columns = set(header)
    if {"user_id", "video_id", "time_ms", "is_click", "play_time_ms"} <= columns:
        return _Log()
    if {"video_id", "author_id"} <= columns:
        return _video
    if {"user_id", "user_active_degree"} <= columns:
        return _user
    if {"video_id", "show_cnt"} <= columns:
        return lambda row: []  # averages over the whole period: using them would be peeking
    return None
