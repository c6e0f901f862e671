"""The moments of blocks that may hold NaN. Complete blocks reach the kernel untouched."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from bigpca.arrays import Array, namespace, to_host
from bigpca.gaps import Gaps, Pairs
from bigpca.kernels.base import Block
from bigpca.moments import Moments, merge

Measure: TypeAlias = Callable[[Iterable[Block]], Moments]
"""A kernel's `moments`, with the other arguments bound."""


class InfinityError(ValueError):
    """An infinity is not a missing value, even in a row that would be dropped."""


def dropping(blocks: Iterable[Block], n_features: int, measure: Measure) -> Moments:
    """The moments of the rows that lack no more than what every row lacks."""
    counts, n_rows = np.zeros(n_features, np.int64), 0

    def sifted() -> Iterator[tuple[int, Block]]:
        nonlocal counts, n_rows
        for values, weights in blocks:
            n_rows += len(values)
            if (gaps := _gaps(values)) is None:
                yield 0, Block(values, weights)
                continue
            xp = namespace(values)
            counts += to_host(gaps.sum(axis=0))
            n_absent = int(np.count_nonzero(counts == n_rows))
            kept = np.flatnonzero(to_host(gaps.sum(axis=1)) == n_absent)
            values = values[xp.asarray(kept)]
            if n_absent:
                values[xp.isnan(values)] = 0
            yield n_absent, Block(values, None if weights is None else weights[kept])

    moments = Moments.empty(n_features)
    for _, run in groupby(sifted(), itemgetter(0)):  # when an absent column turns up, all earlier rows had a gap in it
        moments = measure(block for _, block in run if len(block.values))
    return replace(moments, gaps=Gaps(counts, n_rows - moments.count)) if counts.any() else moments


def filling(blocks: Iterable[Block], measure: Measure, measure_wide: Measure, wide_rows: int) -> Moments:
    """The moments that the rows would have with each column's mean in its gaps."""
    filled: list[Moments] = []

    def complete() -> Iterator[Block]:
        for values, weights in blocks:
            if (gaps := _gaps(values)) is None:
                yield Block(values, weights)
                continue
            for start in range(0, len(values), wide_rows):
                span = slice(start, start + wide_rows)
                piece = Block(values[span], None if weights is None else weights[span])
                with np.errstate(over="ignore", invalid="ignore"):
                    filled[:] = [merge([*filled, _filled(piece, gaps[span], measure_wide)])]

    moments = measure(complete())
    return merge([moments, *filled])


def _gaps(values: Array) -> Array | None:
    """Where the block's NaNs are, if it has any."""
    xp = namespace(values)
    if values.dtype.kind != "f" or (finite := xp.isfinite(values)).all():
        return None
    if xp.isinf(values).any():
        raise InfinityError
    return ~finite


def _filled(block: Block, gaps: Array, measure: Measure) -> Moments:
    values, weights = block
    xp, n_rows = namespace(values), len(values)
    counts = to_host(gaps.sum(axis=0))
    on_hand = xp.ones(n_rows) if weights is None else xp.asarray(weights)
    partial = np.flatnonzero((counts > 0) & (counts < n_rows))
    present = (~gaps[:, xp.asarray(partial)]).astype(np.float64)
    weighted = present if weights is None else present * on_hand[:, None]
    together = to_host(weighted.T @ present)
    totals = np.where(counts == 0, n_rows if weights is None else weights.sum(), 0.0)
    totals[partial] = together.diagonal()

    # As in the kernels, a value of the column's own is subtracted first: that of its heaviest row.
    rows = np.full(len(counts), 0 if weights is None else weights.argmax())
    rows[partial] = to_host(weighted.argmax(axis=0))
    origin = to_host(values[xp.asarray(rows), xp.arange(len(rows))]).astype(np.float64)
    origin[totals == 0] = 0
    centred = xp.where(gaps, 0.0, values - xp.asarray(origin))
    offset = to_host(on_hand @ centred) / np.where(totals > 0, totals, 1)
    centred -= xp.asarray(offset)
    centred *= ~gaps

    pairs = Pairs(np.minimum.outer(totals, totals), np.zeros((len(totals), len(totals))))
    pairs.weights[np.ix_(partial, partial)] = together
    pairs.sums[:, partial] = to_host(centred.T @ weighted)
    mean = origin + offset
    moments = measure([Block(centred, weights)]).to_host()
    return replace(moments, mean=mean, mean_low=(origin - mean) + offset, gaps=Gaps(counts, 0, pairs))
