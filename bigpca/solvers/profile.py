"""What is known of each column after one pass, and how later passes fill its gaps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca._util.arrays import Array, is_sparse, namespace, to_host
from bigpca.core.block import Block
from bigpca.core.grid import Grid
from bigpca.core.missing import Gaps, worst_column
from bigpca.core.schema import Columns
from bigpca.core.summary import Summary


@dataclass(frozen=True, eq=False)
class Mender:
    """Makes a block whole on a later pass, once the means are known. With no fields it does nothing."""

    mean: np.ndarray | None = None
    """What is put in each gap."""
    needed: np.ndarray | None = None
    """If given, a row with a gap in one of these columns weighs nothing."""

    def __call__(self, block: Block) -> Block:
        values, weights = block.values, block.weights
        if self.mean is None:
            return block
        if self.needed is not None and (dropped := self.dropped(values)).any():
            weights = np.where(dropped, 0.0, 1.0 if weights is None else weights)
        if is_sparse(values):
            from bigpca._util.arrays import summed, with_values

            values = summed(values)
            return Block(with_values(values, self._filled(values.data, self.mean.take(values.indices))), weights)
        return Block(self._filled(values, self.mean), weights)

    def dropped(self, values: Array) -> np.ndarray:
        assert self.needed is not None
        if is_sparse(values):
            gaps = np.flatnonzero(np.isnan(values.data) & self.needed.take(values.indices))
            return np.diff(np.searchsorted(gaps, values.indptr)) > 0
        xp = namespace(values)
        return to_host((xp.isnan(values) & xp.asarray(self.needed)).any(axis=1))

    def _filled(self, values: Array, mean: np.ndarray) -> Array:
        """A value that will count must be the float64 mean. One that will not can keep the block's type."""
        xp = namespace(values)
        if not (gaps := xp.isnan(values)).any():
            return values
        return xp.where(gaps, xp.asarray(mean if self.needed is None else mean.astype(values.dtype)), values)


@dataclass(frozen=True, eq=False)
class Profile:
    """What one pass tells of the rows as a whole and of each column."""

    count: int
    weight: float
    mean: np.ndarray
    mean_low: np.ndarray
    squares: np.ndarray
    """Each column's weighted sum of squares about its mean."""
    absent: np.ndarray
    gaps: Gaps | None
    dtype: np.dtype
    missing: str
    columns: Columns
    grid: Grid | None

    @classmethod
    def of(cls, summary: Summary) -> Self:
        moments = summary.moments
        vectors = namespace(moments.mean).concatenate([moments.mean, moments.mean_low, moments.scatter.diagonal()])
        mean, mean_low, squares = to_host(vectors).reshape(3, -1)
        return cls(
            *(summary.count, summary.weight, mean, mean_low, squares, moments.absent, moments.gaps),
            *(summary.dtype, summary.missing, summary.columns, summary.grid),
        )

    @property
    def n_features(self) -> int:
        return len(self.mean)

    @property
    def rows_dropped(self) -> int:
        return self.gaps.rows_dropped if self.gaps else 0

    @property
    def mender(self) -> Mender:
        if self.gaps is None:
            return Mender()
        fills = self.missing == "mean" and self.gaps.counts[~self.absent].any()
        return Mender(self.mean, None if fills else ~self.absent)

    def check_gaps(self) -> None:
        """Refuse a fit to which missing values have left nothing."""
        if self.gaps and self.count and self.weight and self.absent.all():
            raise ValueError("Every value is missing.")
        if self.gaps and self.rows_dropped and (self.count == 0 or (self.count == 1 and self.weight <= 1)):
            raise ValueError(
                f"missing='drop' left {self.count} of {self.count + self.rows_dropped:,} rows, and PCA needs 2. "
                f"{worst_column(self.gaps.counts, self.absent, self.columns)}. "
                "Leave out such columns, or use missing='mean'."
            )
