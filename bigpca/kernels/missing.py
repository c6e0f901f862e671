"""The moments of the complete rows in blocks that may hold NaN."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from bigpca._util.arrays import Array, namespace, on_device, to_host
from bigpca.core.block import Block
from bigpca.core.missing import Missingness
from bigpca.core.moments import Moments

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
            xp, suspects = namespace(block.values), suspect_rows(block.values)
            n_rows += len(suspects)
            if not suspects.any():
                yield 0, block
                continue
            lacking = _lacking(_rows(block, suspects).values)
            counts += _count(lacking, axis=0)
            n_absent = int(np.count_nonzero(counts == n_rows))
            kept = ~suspects
            kept[suspects] = _count(lacking, axis=1) == n_absent
            rows = _rows(block, kept)
            yield n_absent, replace(rows, values=xp.where(xp.isnan(rows.values), 0, rows.values)) if n_absent else rows

    moments = Moments.empty(n_features)
    for _, run in groupby(sifted(), itemgetter(0)):  # when an absent column turns up, all earlier rows lacked it
        moments = measure(block for _, block in run if len(block.values))
    return replace(moments, missingness=Missingness(counts, n_rows - moments.count)) if counts.any() else moments


def suspect_rows(values: Array) -> np.ndarray:
    """Which rows have a sum that is not finite. BLAS finds them several times faster than `isnan` does."""
    xp = namespace(values)
    if values.dtype == np.float16 and xp is np:  # which has no BLAS, but whose exponent bits tell
        return (values.view(np.uint16) & 0x7FFF).max(axis=1) >= 0x7C00
    with np.errstate(over="ignore", invalid="ignore"):
        return ~np.isfinite(to_host(values @ xp.ones(values.shape[1], values.dtype)))


def _rows(block: Block, chosen: np.ndarray) -> Block:
    if chosen.all():
        return block
    values, weights, rows = block.values, block.weights, np.flatnonzero(chosen)
    index = namespace(values).asarray(rows)
    values = values.take(index, axis=0) if values.flags.c_contiguous else values[index]  # take is twice as quick
    return Block(values, None if weights is None else weights[rows])


def _lacking(values: Array) -> Array:
    xp = namespace(values)
    if xp.isinf(values).any():
        raise InfinityError
    return xp.isnan(values)


def _count(lacking: Array, axis: int) -> np.ndarray:
    if axis == 0 and on_device(lacking):  # CuPy sums a tall array's columns in a few thread blocks
        return to_host(namespace(lacking).ones(len(lacking)) @ lacking.astype(np.float64)).astype(np.uint32)
    return to_host(lacking.view(np.uint8).sum(axis=axis, dtype=np.uint32))
