"""The interface that every kernel has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from bigpca.arrays import Array
from bigpca.moments import Moments

Spread: TypeAlias = Callable[[Callable[[int], None], int], None]
"""`spread(work, count)` calls `work(0)` ... `work(count - 1)` and returns when all are done.

A backend may lend idle threads to it, so no call may write what another reads or writes.
"""


def in_turn(work: Callable[[int], None], count: int) -> None:
    """The `Spread` that uses the calling thread alone."""
    for index in range(count):
        work(index)


class Block(NamedTuple):
    """One or more rows, valid only until the next block is asked for."""

    values: Array
    """(rows, d), of any real type, byte order and strides. Never written to."""
    weights: np.ndarray | None = None
    """(rows,) finite, non-negative float64, always on the host."""


@dataclass(frozen=True, eq=False)
class Affine:
    """The map `(rows - mean - mean_low) @ matrix + bias`, in float64 NumPy arrays."""

    mean: np.ndarray
    mean_low: np.ndarray
    matrix: np.ndarray
    bias: np.ndarray | None = None

    def bias_about(self, origin: np.ndarray) -> np.ndarray:
        """The bias with which `(rows - origin) @ matrix + bias` is the same map."""
        bias = ((origin - self.mean) - self.mean_low) @ self.matrix
        return bias if self.bias is None else bias + self.bias


Projector: TypeAlias = Callable[[Array, Array], Array]
"""`project(values, out)` fills the C-ordered float32 or float64 `out`, and returns whether it is all finite.

On a GPU the answer is a 0-d array, so that the host need not wait for it.
"""


class Kernel(Protocol):
    """A small, picklable choice of arithmetic. Its results never depend on how `spread` runs."""

    @property
    def name(self) -> str: ...

    def block_rows(self, n_features: int) -> int:
        """The most rows that a block may have, and the number that suits the kernel best."""

    def workspace(self, n_features: int) -> int:
        """The most bytes that one call of `moments` holds, its result included."""

    def moments(self, blocks: Iterable[Block], n_features: int, spread: Spread, seed: int) -> Moments:
        """The moments of the blocks' rows. `seed` fixes any dither, and differs between partitions.

        A NaN, an infinity or values outside the arithmetic's range give moments that are not finite.
        """

    def projector(self, affine: Affine) -> Projector:
        """A function that applies `affine` to a block, centring before it multiplies. One thread uses it."""
