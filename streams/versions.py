"""A model's stored versions: numbered safetensors files, each with a header."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal, get_args

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from models.arrays import Arrays
from streams.config import StreamConfig
from streams.control import MODELS
from streams.errors import StoredDataError
from streams.events import wall_clock
from streams.feed import Place
from streams.shelf import Shelf

FORMAT = 3
Kind = Literal["snapshot", "delta", "graph", "note"]
_LINE = 10**10  # numbers in one line
_NAME = re.compile(r"(\d+)\.(.+)")


class Header(msgspec.Struct):
    format: int
    number: int  # a delta's parent is the number before it
    place: Place  # in the records, of the first that it doesn't reflect
    written: int
    shape: dict[str, str]
    report: dict[str, float]  # its maker's metrics
    oldest: int  # when the first record that it adds was written; 0 if unknown


class Note(msgspec.Struct):
    """What is known of a snapshot, in a file of its own that is quick to read. It is written after the snapshot."""

    number: int
    written: int
    offset: int  # of the first record that it doesn't reflect
    learned_until: int  # in the stream's time
    examples: int
    obeyed: int  # the operator's orders
    passed: bool | None  # the gate; None if it has not been judged
    verdict: str = ""
    rejected: int = 0  # candidate models so far
    watches_missing: bool = False

    @property
    def gate(self) -> str:
        return "not judged" if self.passed is None else f"{'passed' if self.passed else 'rejected'}: {self.verdict}"


def label(model: str, number: int) -> str:
    return f"{model}-{number // _LINE}.{number % _LINE}"


def number_of(label: str) -> int:
    line, number = label.partition("-")[2].split(".")
    return int(line) * _LINE + int(number)


def arm_models(config: StreamConfig) -> dict[str, int]:
    """The ranker versions that an experiment's arms are pinned to."""
    arms = config.experiment.arms if config.experiment else {}
    return {name: number_of(arm.model) for name, arm in arms.items() if arm.model}


def worth_keeping(notes: Collection[Note], span: int) -> set[int]:
    """The first of each of the last two periods, at three lengths: fewer as they get older, up to `span` ms."""
    kept: set[int] = set()
    now, usable = wall_clock(), sorted((note for note in notes if note.passed is not False), key=lambda n: -n.number)
    for period in filter(None, (span // 2, span // 12, span // 72)):
        firsts = {note.written // period: note.number for note in usable}
        kept.update(number for at, number in firsts.items() if at >= now // period - 1)
    return kept


def shape_of(config: StreamConfig) -> dict[str, str]:
    """The settings without which stored weights would mean something else."""
    sizes = {
        "ranker": ("dimensions", "shared_widths", "experts", "expert_width", "tower_width", "quantile_powers"),
        "candidates": ("dimensions", "hidden_widths"),
    }
    shape = {f"{model}.{name}": str(getattr(getattr(config, model), name)) for model in sizes for name in sizes[model]}
    return shape | {"seed": str(config.seed), "objectives": str(sorted(config.objectives))}


def _name(number: int, kind: Kind) -> str:
    return f"{number:016}.{kind}"


class Versions:
    def __init__(self, models: str | Path, name: str, config: StreamConfig) -> None:
        self._shelf, self._shape = Shelf(f"{str(models).rstrip('/')}/{name}"), shape_of(config)

    def numbers(self) -> dict[str, set[int]]:
        """By kind."""
        numbers: dict[str, set[int]] = {kind: set() for kind in get_args(Kind)}
        for match in filter(None, map(_NAME.fullmatch, self._shelf.names())):
            numbers.get(match[2], set()).add(int(match[1]))
        return numbers

    def has(self, number: int) -> bool:
        return number in self.numbers()["snapshot"]

    def latest(self, kind: Kind) -> int:
        """0 if there is none."""
        return max(self.numbers()[kind], default=0)

    def new_line(self) -> int:
        """A number far above all others. A writer starts there, so a stalled former one can't overwrite its files."""
        return (max(set().union(*self.numbers().values()), default=0) // _LINE + 1) * _LINE

    def reading(self, number: int, kind: Kind) -> AbstractContextManager[Path]:
        return self._shelf.reading(_name(number, kind))

    def writing(self, number: int, kind: Kind) -> AbstractContextManager[Path]:
        return self._shelf.writing(_name(number, kind))

    def write(
        self, number: int, kind: Kind, arrays: Arrays, place: Place, report: dict[str, float], oldest: int = 0
    ) -> None:
        header = Header(FORMAT, number, place, wall_clock(), self._shape, report, oldest)
        with self.writing(number, kind) as path:
            save_file(arrays, path, {"watchnext": msgspec.json.encode(header).decode()})

    def read(self, number: int, kind: Kind, prefix: str = "") -> tuple[Header, Arrays]:
        """Only the arrays whose names start with `prefix`. Raises FileNotFoundError if it was pruned meanwhile."""
        name = f"{self._shelf}/{_name(number, kind)}"
        try:
            with self.reading(number, kind) as path, safe_open(path, "pt") as file:
                header = self._checked(name, msgspec.json.decode(file.metadata()["watchnext"], type=Header))
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (no mapping)
                # Views of the file. The numpy reader copies, and holds up every other thread meanwhile.
                return header, {name: file.get_tensor(name).numpy() for name in names}
        except (SafetensorError, msgspec.DecodeError) as error:
            raise StoredDataError(f"{name} is damaged ({error}). {self._remedy}") from None

    def header(self, number: int, kind: Kind) -> Header:
        return self.read(number, kind, "\0")[0]

    def note(self, note: Note) -> None:
        with self.writing(note.number, "note") as path:
            path.write_bytes(msgspec.json.encode(note))

    def read_note(self, number: int) -> Note:
        with self.reading(number, "note") as path:
            try:
                return msgspec.json.decode(path.read_bytes(), type=Note)
            except msgspec.DecodeError as error:
                raise StoredDataError(f"{self._shelf}/{path.name} is damaged ({error}). {self._remedy}") from None

    def notes(self) -> dict[int, Note]:
        """By number, oldest first."""
        notes = {}
        for number in sorted(self.numbers()["note"]):
            with suppress(FileNotFoundError):  # pruned just now
                notes[number] = self.read_note(number)
        return notes

    def prune(self, before: int, kept: Collection[int]) -> None:
        """Of the `kept` numbers only the deltas go. It also removes what a crash left half written."""
        for match in filter(None, map(_NAME.fullmatch, self._shelf.names())):
            if int(match[1]) < before and not (int(match[1]) in kept and match[2] in ("snapshot", "graph", "note")):
                self._shelf.remove(match[0])

    @property
    def _remedy(self) -> str:
        return f"To keep the users and the catalog but learn this model afresh, remove {self._shelf}"

    def _checked(self, name: str, header: Header) -> Header:
        if header.format != FORMAT:
            raise StoredDataError(
                f"{name} has format {header.format}, and this version of watchnext reads format {FORMAT}"
            )
        for setting, value in header.shape.items():
            if self._shape[setting] != value:
                raise StoredDataError(
                    f"{name} was trained with `{setting}` = {value}, and the setting is now {self._shape[setting]}."
                    f" Set it back. {self._remedy}"
                )
        return header


def stored_notes(models: str | Path, config: StreamConfig) -> list[tuple[str, Note]]:
    """Of every kept version, each with its model's name."""
    return [(model, note) for model in MODELS for note in Versions(models, model, config).notes().values()]
