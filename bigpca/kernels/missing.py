"""The moments of blocks that may hold NaN. Complete rows go to the same kernel as ever."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from bigpca._util.arrays import Array, namespace, to_host
from bigpca.core.block import Block
from bigpca.core.missing import Gaps, Pairs
from bigpca.core.moments import Moments, merge

Measure: TypeAlias = Callable[[Iterable[Block]], Moments]
"""A kernel's `moments`, with the other arguments bound."""


class InfinityError(ValueError):
    """An infinity is not a missing value, even in a row that would be dropped."""


def dropping(blocks: Iterable[Block], n_features: int, measure: Measure) -> Moments:
    """The moments of the rows that lack no more than what every row lacks."""
    counts, n_rows = np.zeros(n_features, np.int64), 0

    def sifted() -> Iterator[tuple[int, Block]]:
        nonlocal counts, n_rows
        for block in blocks:
            xp, suspects = namespace(block.values), _suspects(block.values)
            n_rows += len(suspects)
            if not suspects.any():
                yield 0, block
                continue
            gaps = _gaps(_rows(block, suspects).values)
            counts += _count(gaps, axis=0)
            n_absent = int(np.count_nonzero(counts == n_rows))
            kept = ~suspects
            kept[suspects] = _count(gaps, axis=1) == n_absent
            rows = _rows(block, kept)
            yield n_absent, replace(rows, values=xp.where(xp.isnan(rows.values), 0, rows.values)) if n_absent else rows

    moments = Moments.empty(n_features)
    for _, run in groupby(sifted(), itemgetter(0)):  # when an absent column turns up, all earlier rows had a gap in it
        moments = measure(block for _, block in run if len(block.values))
    return replace(moments, gaps=Gaps(counts, n_rows - moments.count)) if counts.any() else moments


def filling(blocks: Iterable[Block], measure: Measure, measure_wide: Measure, wide_rows: int) -> Moments:
    """The moments that the rows would have with each column's mean in its gaps.

    Rows with gaps cost several times more than the rest, so they are set aside until there is a block of them.
    """
    waiting: list[Block] = []
    filled: list[Moments] = []

    def fill_waiting() -> None:
        values = namespace(waiting[0].values).concatenate([block.values for block in waiting])
        given = [block.weights for block in waiting if block.weights is not None]
        weights = np.concatenate(given) if given else None
        waiting.clear()
        for start in range(0, len(values), wide_rows):
            span = slice(start, start + wide_rows)
            with np.errstate(over="ignore", invalid="ignore"):
                part = _filled(Block(values[span], None if weights is None else weights[span]), measure_wide)
            filled[:] = [merge([*filled, part])]

    def complete() -> Iterator[Block]:
        for block in blocks:
            suspects = _suspects(block.values)
            if suspects.any():
                if waiting and sum(len(held.values) for held in waiting) + suspects.sum() > wide_rows:
                    fill_waiting()
                waiting.append(_rows(block, suspects, copy=True))
            if not suspects.all():
                yield _rows(block, ~suspects)

    moments = measure(complete())
    if waiting:
        fill_waiting()
    return merge([moments, *filled])


def _suspects(values: Array) -> np.ndarray:
    """Which rows have a sum that is not finite. BLAS finds them several times faster than `isnan` does."""
    xp = namespace(values)
    if values.dtype == np.float16 and xp is np:  # which has no BLAS, but whose exponent bits tell
        return (values.view(np.uint16) & 0x7FFF).max(axis=1) >= 0x7C00
    with np.errstate(over="ignore", invalid="ignore"):
        return ~np.isfinite(to_host(values @ xp.ones(values.shape[1], values.dtype)))


def _rows(block: Block, chosen: np.ndarray, *, copy: bool = False) -> Block:
    if chosen.all() and not copy:
        return block
    values, weights, rows = block.values, block.weights, np.flatnonzero(chosen)
    index = namespace(values).asarray(rows)
    values = values.take(index, axis=0) if values.flags.c_contiguous else values[index]  # take is twice as quick
    return Block(values, None if weights is None else weights[rows])


def _gaps(values: Array) -> Array:
    xp = namespace(values)
    if xp.isinf(values).any():
        raise InfinityError
    return xp.isnan(values)


def _count(gaps: Array, axis: int) -> np.ndarray:
    return to_host(gaps.view(np.uint8).sum(axis=axis, dtype=np.uint32))


def _filled(block: Block, measure: Measure) -> Moments:
    values, weights = block.values, block.weights
    xp, n_rows, gaps = namespace(values), len(values), _gaps(values)
    counts = _count(gaps, axis=0).astype(np.int64)
    row_weights = xp.ones(n_rows) if weights is None else xp.asarray(weights)
    partial = np.flatnonzero((counts > 0) & (counts < n_rows))
    present = (~gaps[:, xp.asarray(partial)]).astype(np.float64)
    weighted = present if weights is None else present * row_weights[:, None]
    together = to_host(weighted.T @ present)
    totals = np.where(counts == 0, n_rows if weights is None else weights.sum(), 0.0)
    totals[partial] = together.diagonal()

    # As in the kernels, a value of the column's own is subtracted first: that of its heaviest row.
    rows = np.full(len(counts), 0 if weights is None else weights.argmax())
    rows[partial] = to_host(weighted.argmax(axis=0))
    origin = to_host(values[xp.asarray(rows), xp.arange(len(rows))]).astype(np.float64)
    origin[totals == 0] = 0
    centred = xp.where(gaps, 0.0, values - xp.asarray(origin))
    offset = to_host(row_weights @ centred) / np.where(totals > 0, totals, 1)
    centred -= xp.asarray(offset)
    centred *= ~gaps

    pairs = Pairs(np.minimum.outer(totals, totals), np.zeros((len(totals), len(totals))))
    pairs.weights[np.ix_(partial, partial)] = together
    pairs.sums[:, partial] = to_host(centred.T @ weighted)
    mean = origin + offset
    moments = measure([Block(centred, weights)]).to_host()
    return replace(moments, mean=mean, mean_low=(origin - mean) + offset, gaps=Gaps(counts, 0, pairs))
