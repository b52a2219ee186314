"""Recognises a file's format from its name and first line, and yields its rows with their line numbers."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from streams.errors import Refusal
from streams.events import InvalidEvent, decode_json, decode_plain
from streams.readers import kuairand, metarank, movielens

Translate = Callable[[Any], list[Any]]  # one row to our events, not yet validated
Lines = Iterable[tuple[int, str]]

_TITLE_LINES = 10  # that may stand above a header


class UnreadableFile(Refusal):
    pass


class Source(NamedTuple):
    rows: Iterator[tuple[int, Any]]
    translate: Translate


def _json_row(line: str) -> list[Any]:
    if (event := decode_plain(line)) and event.id and event.ts is not None:
        return [event]
    raw = decode_json(line)
    return [metarank.translate(raw) if metarank.is_event(raw) else raw]


def _table(header: list[str], translate: Translate) -> Translate:
    def translate_cells(cells: list[str]) -> list[Any]:
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InvalidEvent(f"the row has {len(cells)} columns, and the header has {len(header)}")
        return translate(dict(zip(header, map(str.strip, cells), strict=False)))

    return translate_cells


def _cells(lines: Lines, first: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = first + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = first + reader.line_num + 1
    except csv.Error as error:
        raise UnreadableFile(f"line {start}: {error}; check its quotes") from None


def recognise(name: str, text: Iterable[str]) -> Source:
    lines = enumerate(text, 1)
    filled = ((number, line) for number, line in lines if not line.isspace())
    skipped: list[tuple[int, str]] = []
    for number, line in filled:
        skipped.append((number, line))
        if line.lstrip().startswith("{"):
            return Source(chain(skipped, filled), _json_row)
        if line.lstrip().startswith("[") and number == skipped[0][0]:
            raise UnreadableFile("this is a JSON array; write one event per line (JSON Lines), as `jq -c '.[]'` does")
        if plain := movielens.for_plain_line(name, line):
            return Source(chain(skipped, filled), plain)
        delimiter = max(",;\t", key=line.count)
        header = [
            re.sub(r'^[\s"]+|[\s"]+$', "", cell).lower() for cell in line.rstrip().rstrip(delimiter).split(delimiter)
        ]
        if translate := kuairand.for_header(header) or movielens.for_header(header):
            return Source(_cells(lines, number, delimiter), _table(header, translate))
        if len(skipped) > _TITLE_LINES:
            break
    if skipped:
        raise UnreadableFile(
            "the format is not watchnext or Metarank JSON Lines, KuaiRand, MovieLens or MovieTweetings"
            f" (if the file is not UTF-8, pass --encoding); it starts with {skipped[0][1][:80]!r}"
        )
    return Source(iter(()), _json_row)
