"""Summary: all that PCA needs to know about some rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigpca.moments import Moments, merge
from bigpca.rounding import Precision
from bigpca.shards import Shard, joined
from bigpca.sources.base import Columns
from bigpca.sources.checks import check_same_columns
from bigpca.sources.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The count, mean and centred scatter matrix of some rows, as `bigpca.summarize` returns them.

    Summaries of different rows add up exactly, with `+` or `sum`, and `PCA.fit` takes one in place of data.
    """

    moments: Moments
    dtype: np.dtype
    """The type of the axes that a fit gives: float32 or float64."""
    columns: Columns = None
    shards: tuple[Shard, ...] = ()
    """Those that `bigpca summarize --shard` made. Adding refuses one that is repeated, and a fit needs them all."""

    @property
    def count(self) -> int:
        """The number of rows."""
        return self.moments.count

    @property
    def weight(self) -> float:
        """The sum of the rows' weights."""
        return self.moments.weight

    @property
    def mean(self) -> np.ndarray:
        """The weighted mean, of shape (n_features,)."""
        return self.moments.mean

    @property
    def scatter(self) -> np.ndarray:
        """The covariance matrix times `weight - 1`, of shape (n_features, n_features)."""
        return self.moments.scatter

    @property
    def n_features(self) -> int:
        return len(self.moments.mean)

    @property
    def precision(self) -> Precision:
        """The narrowest arithmetic that went into `scatter`."""
        return self.moments.precision

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        return self.plus(other, "the new summary", "the summary so far")

    def plus(self, other: "Summary", other_name: str, own_name: str) -> "Summary":
        """`self + other`, with what to call each in an error."""
        check_same_columns((other.n_features, other.columns), (self.n_features, self.columns), other_name, own_name)
        shards = joined(self.shards, other.shards)
        dtype = np.result_type(*[part.dtype for part in (self, other) if part.count] or [self.dtype])
        moments = merge([self.moments, other.moments])
        if not moments.is_finite():
            raise ValueError("The data is outside the range of float64: its sums of squares overflow. Rescale it.")
        return Summary(moments, dtype, self.columns or other.columns, shards)

    def __radd__(self, other: Any) -> "Summary":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Summary({self.count:,} rows, {self.n_features:,} columns)"

    def to_host(self) -> "Summary":
        return replace(self, moments=self.moments.to_host())

    def save(self, path: PathLike) -> None:
        """Write a .npz file that `bigpca.load` reads."""
        from bigpca.storage import save

        save(self, path)
