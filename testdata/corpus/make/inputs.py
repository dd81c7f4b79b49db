"""Symbolic descriptions of model inputs, and the arrays drawn from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

Feed = dict[str, np.ndarray]
Dims = tuple[int | str, ...]


@dataclass(frozen=True)
class Sizes:
    """One value for every named axis, and whether masks contain padding."""

    axes: Mapping[str, int]
    padded: bool = False


def sizes(*, padded: bool = False, **axes: int) -> Sizes:
    """Name the axes; `total` is derived as `past + seq`."""
    if "past" in axes:
        axes["total"] = axes["past"] + axes["seq"]
    return Sizes(axes, padded)


@dataclass(frozen=True)
class Plan:
    """The sizes a model is exported at, and the sizes of its stored feeds."""

    trace: Sizes
    feeds: Sequence[Sizes]


TEXT = Plan(
    sizes(batch=2, seq=6, src=10, padded=True),
    [
        sizes(batch=1, seq=7, src=5),
        sizes(batch=3, seq=11, src=9, padded=True),
        sizes(batch=2, seq=19, src=23),
    ],
)
CACHED = Plan(
    sizes(batch=2, seq=6, past=3, padded=True),
    [
        sizes(batch=1, seq=7, past=0),
        sizes(batch=3, seq=5, past=6, padded=True),
        sizes(batch=2, seq=1, past=9),
    ],
)
IMAGES = Plan(
    sizes(batch=2, height=6, width=10, src=7),
    [
        sizes(batch=1, height=8, width=8, src=5),
        sizes(batch=3, height=4, width=6, src=9),
        sizes(batch=2, height=10, width=4, src=3),
    ],
)

Fill = Callable[[np.random.Generator, tuple[int, ...], Sizes], np.ndarray]


@dataclass(frozen=True)
class Input:
    """A model input: strings in `dims` are dynamic axes."""

    name: str
    dims: Dims
    fill: Fill = field(repr=False)

    @property
    def dynamic_axes(self) -> dict[int, str]:
        return {index: dim for index, dim in enumerate(self.dims) if isinstance(dim, str)}

    def draw(self, rng: np.random.Generator, at: Sizes) -> np.ndarray:
        shape = tuple(at.axes[dim] if isinstance(dim, str) else dim for dim in self.dims)
        return np.array(self.fill(rng, shape, at), order="C")


def draw(inputs: Sequence[Input], at: Sizes, seed: int) -> Feed:
    rng = np.random.default_rng(seed)
    return {item.name: item.draw(rng, at) for item in inputs}


def kept(batch: int, length: int, at: Sizes) -> np.ndarray:
    """True at real tokens. Padding is on the right; row 0 is whole and no row is empty."""
    lengths = np.full(batch, length)
    if at.padded:
        lengths = np.maximum(1, length - 2 * np.arange(batch))
    return np.arange(length) < lengths[:, None]


def floats(name: str, *dims: int | str) -> Input:
    return Input(name, dims, lambda rng, shape, _: rng.standard_normal(shape, dtype=np.float32))


def integers(name: str, low: int, high: int, *dims: int | str) -> Input:
    return Input(name, dims, lambda rng, shape, _: rng.integers(low, high, shape, dtype=np.int64))


def token_ids(vocab: int) -> Input:
    """Token ids, leaving out the low values that configs reserve for special tokens."""
    return integers("input_ids", 3, vocab, "batch", "seq")


def padding_mask(name: str = "attention_mask", length: str = "seq") -> Input:
    """An int64 mask, 1 at real tokens and 0 at padding."""
    return Input(name, ("batch", length), lambda _, shape, at: kept(*shape, at).astype(np.int64))


def position_ids(batch: int | str = "batch", seq: int | str = "seq") -> Input:
    """Consecutive positions that continue after the cache."""

    def fill(_: np.random.Generator, shape: tuple[int, ...], at: Sizes) -> np.ndarray:
        return np.broadcast_to(np.arange(shape[1], dtype=np.int64) + at.axes.get("past", 0), shape)

    return Input("position_ids", (batch, seq), fill)


def causal_kept(shape: tuple[int, ...], at: Sizes) -> np.ndarray:
    """True where a query may see a key, for a `[batch, 1, queries, keys]` mask."""
    batch, _, queries, keys = shape
    return (
        np.tri(queries, keys, keys - queries, dtype=bool) & kept(batch, keys, at)[:, None, None, :]
    )
