"""MovieLens and MovieTweetings. A rating stands for a watch of unknown length."""

from collections.abc import Callable
from typing import Any

from streams.events import InvalidEvent
from streams.readers.cells import Row, identifier


def _rating(row: Row) -> list[Any]:
    return [
        {
            "type": "watch",
            "user": identifier(row, "userid"),
            "video": identifier(row, "movieid"),
            "ts": row["timestamp"],
        }
    ]


def _movie(row: Row) -> list[Any]:
    tags = [tag for tag in row["genres"].split("|") if tag and tag != "(no genres listed)"]
    return [{"type": "video", "video": identifier(row, "movieid"), "title": row["title"], "tags": tags}]


def _user(row: Row) -> list[Any]:
    return [{"type": "user", "user": row.pop("userid"), "attrs": row}]


def _unused(row: Row) -> list[Any]:
    return []


_TABLES = {
    ("userid", "movieid", "rating", "timestamp"): _rating,
    ("movieid", "title", "genres"): _movie,
    ("userid", "gender", "age", "occupation", "zip"): _user,
    # The other files of the published folders.
    ("userid", "twitterid"): _unused,
    ("userid", "movieid", "tag", "timestamp"): _unused,
    ("movieid", "imdbid", "tmdbid"): _unused,
    ("movieid", "tagid", "relevance"): _unused,
    ("tagid", "tag"): _unused,
}


def for_header(header: list[str]) -> Callable[[Row], list[Any]] | None:
    return next((translate for columns, translate in _TABLES.items() if set(columns) <= set(header)), None)


def for_plain_line(name: str, line: str) -> Callable[[str], list[Any]] | None:
    """The older files have no header, so the number of columns tells them apart."""
    separator = "\t" if name.startswith("u.data") else "::"
    count = line.count(separator) + 1
    columns = next((columns for columns in _TABLES if len(columns) == count), None)
    # A damaged first line must not decide what a file with a published name is.
    for prefix, place in (("ratings", 0), ("movies", 1), ("tags", 4)):
        if name.startswith(prefix) and count > 1:
            columns = list(_TABLES)[place]
    if columns is None or (count == 2 and not name.startswith(("users", "ratings", "movies"))):
        return None

    def translate(line: str) -> list[Any]:
        cells = [cell.strip() for cell in line.split(separator)]
        if len(cells) != len(columns):
            raise InvalidEvent(f"the row has {len(cells)} columns, not the {len(columns)} of {'::'.join(columns)}")
        return _TABLES[columns](dict(zip(columns, cells, strict=True)))

    return translate
