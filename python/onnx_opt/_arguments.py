"""Turns Python values into the files and flags that the program takes.

onnx and numpy are imported only when a caller hands over their objects, so neither is required.
"""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

PathLike: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "PathLike | ModelProto"
Feeds: TypeAlias = "PathLike | Mapping[str, ArrayLike]"
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


def model_file(model: Model, path: Path) -> Path:
    """Where the program finds `model`: its own path, or else `path`, where it is saved."""
    if isinstance(model, (str, os.PathLike)):
        return Path(model)
    import onnx
    from google.protobuf.message import EncodeError

    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"expected a path or an onnx.ModelProto, not {type(model).__name__}")
    try:
        fits = model.ByteSize() <= onnx.checker.MAXIMUM_PROTOBUF
    except EncodeError:
        fits = False
    if fits:
        path.write_bytes(model.SerializeToString())
    else:
        # Saving moves the weights out of the proto, so it must not be the caller's.
        location = f"{path.name}.data"
        onnx.save(copy.deepcopy(model), path, save_as_external_data=True, location=location)
    return path


def feed_files(inputs: Feeds | Sequence[Feeds], folder: Path) -> list[Path]:
    sets = [inputs] if isinstance(inputs, (str, os.PathLike, Mapping)) else inputs
    return [_feed_file(feeds, folder / f"inputs_{index}.npz") for index, feeds in enumerate(sets)]


def _feed_file(feeds: Feeds, path: Path) -> Path:
    if not isinstance(feeds, Mapping):
        return Path(feeds)
    import zipfile

    import numpy as np

    # np.savez takes names as keywords, and so cannot save an input called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in feeds.items():
            array = np.asarray(value)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array)
    return path


def constant_texts(constants: Mapping[str, ArrayLike | PathLike] | None, folder: Path) -> list[str]:
    return [
        f"{name}={_constant_text(value, folder / f'constant_{index}.npy')}"
        for index, (name, value) in enumerate((constants or {}).items())
    ]


def _constant_text(value: ArrayLike | PathLike, path: Path) -> str:
    if isinstance(value, (str, os.PathLike)):
        return os.fspath(value)
    if isinstance(value, (int, float, list, tuple)):
        return json.dumps(value, default=lambda array: array.tolist())
    import numpy as np

    array = np.asarray(value)
    if array.ndim == 0:
        return json.dumps(array.item())
    np.save(path, array)
    return str(path)


def shape_texts(shapes: Shapes | None) -> list[str]:
    return [
        f"{_quoted(name or '')}:[{','.join(map(_axis_text, axes))}]"
        for name, axes in (shapes or {}).items()
    ]


def dim_texts(dims: Mapping[str, int] | None) -> list[str]:
    return [f"{_quoted(name)}={size}" for name, size in (dims or {}).items()]


def flags(**options: Any) -> list[str]:
    """`a_b=True` is --a-b, a collection repeats its flag, and None or False leaves it out."""
    return [
        word for name, value in options.items() for word in _flag(name.replace("_", "-"), value)
    ]


def _flag(name: str, value: Any) -> Iterator[str]:
    if value is True:
        yield f"--{name}"
    elif isinstance(value, os.PathLike):
        yield f"--{name}={os.fspath(value)}"
    elif isinstance(value, Iterable) and not isinstance(value, str):
        for item in value:
            yield from _flag(name, item)
    elif value is not None and value is not False:
        yield f"--{name}={value}"


def _axis_text(axis: int | str | None) -> str:
    return _quoted(axis) if isinstance(axis, str) else str(axis)


def _quoted(name: str) -> str:
    return f'"{name}"' if "'" in name else f"'{name}'"
