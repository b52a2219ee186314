"""Copies of the embedded service's data folder, made while it runs."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import DecodeError, json

from streams.config import StreamConfig
from streams.errors import Refusal
from streams.events import wall_clock
from streams.identity import Erasure
from streams.keys import user_key
from streams.partition import Partition
from streams.sqlite_store import SqliteStore
from streams.versions import Note
from watchnext.folder import DataFolder, is_taken

_ORIGIN = "origin.txt"


def _store(path: Path) -> closing[SqliteStore]:
    if not (path / "state.db").is_file():
        raise Refusal(f"{path} is not a data folder or a backup: it has no state.db")
    return closing(DataFolder(path).store())


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    """It gets its name only when it is whole."""
    if is_taken(path):
        raise Refusal(f"{path} must be a new or empty folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", path.name, path.parent) as partial:
        yield Path(partial)
        Path(partial).rename(path)


def _copy_version(note: Path, folder: Path) -> None:
    """Whole, or not at all if it is pruned meanwhile: there is then a later one. A rejected model has only a note."""
    files = [note.with_suffix(".snapshot"), *[note.with_suffix(".graph")] * (folder.name == "candidates")]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        rejected = json.decode(note.read_bytes(), type=Note).passed is False
        for file in (*(own for own in files if own.exists() or not rejected), note):
            shutil.copy(file, folder)
    except FileNotFoundError:
        for file in files:
            (folder / file.name).unlink(missing_ok=True)
    except DecodeError as error:
        raise Refusal(f"{note} is damaged ({error})") from None


def _copy(source: Path, target: Path) -> None:
    """The models first: a checkpoint must not know records that the copy of the log lacks."""
    (target / "models").mkdir()
    with _store(source) as store:
        for note in sorted(source.glob("models/*/*.note"), reverse=True):  # the latest, before it can be pruned
            _copy_version(note, target / note.parent.relative_to(source))
        with suppress(FileNotFoundError):
            shutil.copy(source / "models/control.json", target / "models")
        store.copy_to(target / "state.db")


def back_up(data: Path, backup: Path) -> None:
    with _new_folder(backup) as folder:
        _copy(data, folder)
        (folder / _ORIGIN).write_text(str(data.resolve()))


def origin_of(backup: Path) -> Path:
    if not (backup / _ORIGIN).is_file():
        raise Refusal(f"{backup} was not made by `watchnext backup`")
    return Path((backup / _ORIGIN).read_text())


def restore(backup: Path, data: Path, later: Path) -> int:
    """`later` is a data folder or a backup whose forgotten users are erased. Returns how many it had to erase."""
    with _new_folder(data) as folder:
        _copy(backup, folder)
        with _store(later) as newer, _store(folder) as store:
            tombstones = dict(newer.tombstones() - store.tombstones())
            partition, now = Partition(StreamConfig(), store), wall_clock()
            gone = [user for user in store.user_ids() if user_key(user) in tombstones]
            for user in gone:
                partition.worker.receive(Erasure(user, tombstones.pop(user_key(user))), now)
            partition.worker.roster.tombstones.update(tombstones)
            partition.progress.offset += 1
            partition.commit()
        return len(gone)
