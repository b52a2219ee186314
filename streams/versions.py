"""Models on disk: numbered safetensors files, each of which appears whole or not at all."""

import os
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from models.arrays import Arrays
from streams.config import StreamConfig
from streams.errors import StoredDataError
from streams.events import wall_clock

FORMAT = 1
Kind = Literal["snapshot", "delta", "graph"]


class Header(msgspec.Struct):
    format: int
    number: int  # a delta's parent is the version before it
    offset: int  # in the log, of the first record that it doesn't reflect
    written: int
    shape: dict[str, str]


def shape_of(config: StreamConfig) -> dict[str, str]:
    """The settings without which stored weights would mean something else."""
    sizes = {
        "ranker": ("dimensions", "shared_width", "experts", "expert_width", "tower_width"),
        "candidates": ("dimensions", "hidden_widths"),
    }
    shape = {f"{model}.{name}": str(getattr(getattr(config, model), name)) for model in sizes for name in sizes[model]}
    return shape | {"seed": str(config.seed)}


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Versions:
    """One model's versions, with one writer and any number of readers."""

    def __init__(self, folder: Path, config: StreamConfig) -> None:
        self._folder, self._shape = folder, shape_of(config)
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, number: int, kind: Kind) -> Path:
        return self._folder / f"{number:012}.{kind}"

    def latest(self, kind: Kind) -> int:
        """0 if there is none."""
        return max((int(path.stem) for path in self._folder.glob(f"[0-9]*.{kind}")), default=0)

    def write(self, number: int, kind: Kind, offset: int, arrays: Arrays) -> None:
        header = Header(FORMAT, number, offset, wall_clock(), self._shape)
        save_file(arrays, self.scratch, {"watchnext": msgspec.json.encode(header).decode()})
        self.publish(number, kind)

    @property
    def scratch(self) -> Path:
        return self._folder / "partial"

    def publish(self, number: int, kind: Kind) -> None:
        """Give the scratch file its name, durably: the log may be trimmed on the strength of it."""
        _sync(self.scratch)
        self.scratch.replace(self.path(number, kind))
        _sync(self._folder)

    def read(self, number: int, kind: Kind, prefix: str = "") -> tuple[Header, Arrays]:
        """Only the arrays whose names start with `prefix`. Raises FileNotFoundError if it was pruned meanwhile."""
        path = self.path(number, kind)
        try:
            with safe_open(path, "numpy") as file:
                header = self._checked(path, msgspec.json.decode(file.metadata()["watchnext"], type=Header))
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (no mapping)
                return header, {name: file.get_tensor(name) for name in names}
        except (SafetensorError, msgspec.DecodeError) as error:
            raise StoredDataError(f"{path} is damaged ({error}). {self._remedy}") from None

    def header(self, number: int, kind: Kind) -> Header:
        return self.read(number, kind, "\0")[0]

    def prune(self, before: int) -> None:
        for path in self._folder.glob("[0-9]*.*"):
            if int(path.stem) < before:
                path.unlink()

    @property
    def _remedy(self) -> str:
        return f"To keep the users and the catalog but learn this model afresh, remove {self._folder}"

    def _checked(self, path: Path, header: Header) -> Header:
        if header.format != FORMAT:
            raise StoredDataError(
                f"{path} has format {header.format}, and this version of watchnext reads format {FORMAT}"
            )
        for name, value in header.shape.items():
            if self._shape[name] != value:
                raise StoredDataError(
                    f"{path} was trained with `{name}` = {value}, and the setting is now {self._shape[name]}."
                    f" Set it back. {self._remedy}"
                )
        return header


def require_finite(arrays: Arrays) -> None:
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise FloatingPointError(f"{name} is not finite, so this model update is not published")
