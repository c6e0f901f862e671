"""The pass that gathers the column statistics from which steps learn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from bigpca._util.arrays import Array, namespace
from bigpca.backends.base import Context
from bigpca.core.column_stats import ColumnStats, merge_stats
from bigpca.io.base import LabelQueue, Partition, Source
from bigpca.passes.missing import refuse_missing
from bigpca.passes.profile import MeasureColumns, plan_profile
from bigpca.passes.runner import Runner
from bigpca.steps.base import ALL, BadRowError, Need, Stats
from bigpca.steps.entries import entries, with_entries
from bigpca.steps.groups import groups_of
from bigpca.steps.view import located

Found: TypeAlias = dict[tuple[Need, str], np.ndarray]
"""For each need and group, the fields of a `ColumnStats`."""
Columns: TypeAlias = Callable[[int, int], Array]


def gather(runner: Runner, source: Source, needs: Sequence[Need], labels: Sequence[str]) -> dict[Need, Stats]:
    """Missing values are passed over. `labels` are the columns that the needs' groups come from."""
    if labels:
        source.request_labels(labels)
    plan = plan_profile(source, runner.resources)
    plan = replace(plan, shared_bytes=len(needs) * plan.shared_bytes)
    found = runner.reduce(
        "Learning", Learn(MeasureColumns(plan.kernel.dense, True), needs, labels), _merge, plan, source
    )
    assert found
    return {need: {group: ColumnStats(*found[own, group]) for own, group in found if own == need} for need in needs}


@dataclass(frozen=True)
class Learn:
    measure: MeasureColumns
    needs: Sequence[Need]
    labels: Sequence[str]

    def __call__(self, partition: Partition, context: Context) -> Found:
        queue = LabelQueue(partition.table.labels(self.labels)) if self.labels else None
        total: Found = {}
        start = 0
        for n_rows, weights, columns, _ in self.measure._blocks(partition):
            labels, weights = queue and queue.take(n_rows), np.ones(n_rows) if weights is None else weights
            for need in self.needs:
                try:
                    groups = list(_groups(labels, need))
                except BadRowError as error:
                    raise located(error, partition, start) from None
                for group, rows in groups:
                    read = partial(_read, columns, rows, need.expm1)
                    stats = self.measure._stats(partition, read, weights if rows is None else weights[rows], context)
                    _add(total, (need, group), stats)
            context.tick(n_rows)
            start += n_rows
        if not all(np.isfinite(stats).all() for stats in total.values()):
            refuse_missing(partition, nan_allowed=True)
        return total


def _groups(labels: object, need: Need) -> Iterator[tuple[str, np.ndarray | None]]:
    """Each group in a block, and its rows unless it has them all."""
    groups, codes = groups_of(labels, need.by) if need.by else ([ALL], np.zeros(0))
    return ((group, np.flatnonzero(codes == code) if len(groups) > 1 else None) for code, group in enumerate(groups))


@np.errstate(over="ignore")
def _read(columns: Columns, rows: np.ndarray | None, expm1: bool, start: int, stop: int) -> Array:
    values = columns(start, stop) if rows is None else columns(start, stop)[rows]
    if not expm1:
        return values
    logs = entries(values)
    return with_entries(values, namespace(logs).expm1(logs, dtype=np.result_type(logs.dtype, np.float32)))


def _add(total: Found, key: tuple[Need, str], stats: np.ndarray) -> None:
    total[key] = merge_stats([total[key], stats]) if key in total else stats


def _merge(parts: Sequence[Found]) -> Found:
    total: Found = {}
    for part in parts:
        for key, stats in part.items():
            _add(total, key, stats)
    return total
