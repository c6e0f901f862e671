"""The prepared view of rows in Dask. Each task prepares its own chunk, a run of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dask.array.utils import meta_from_array

from bigpca._util.arrays import Array, dense
from bigpca.core.block import Labels
from bigpca.io.base import Partition
from bigpca.io.containers.chunked import ChunkedSource
from bigpca.steps.chain import Chain
from bigpca.steps.table import PreparedTable


class PreparedChunks(ChunkedSource):
    def __init__(self, raw: Any, chain: Chain) -> None:
        self.raw, self.chain, self.schema = raw, chain, chain.schemas(raw.schema)[-1]
        if names := chain.labels(raw.schema):
            raw.request_labels(names)
        self._follow()

    def count_rows(self) -> int:
        self.raw.count_rows()
        self._follow()
        return self.raw.n_rows

    def coarsen(self, fewest_rows: int) -> None:
        """Raw rows may be far wider than prepared ones, so fewer of them are joined."""
        self.raw.coarsen(min(fewest_rows, fewest_rows * self.schema.stored_bytes // self.raw.schema.stored_bytes))
        self._follow()

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        return self.raw.labels(names)

    def request_labels(self, names: Sequence[str]) -> Labels | None:
        first = self.raw.request_labels(list(dict.fromkeys([*names, *self.chain.labels(self.raw.schema)])))
        self._follow()
        return None if first is None else first.select(list(names))

    def map(self, work: Callable[[Partition], Any], meta: Array, width: int) -> Any:
        return self.raw.map(partial(_on_prepared, work, self.chain), meta, width)

    def as_chunked(self) -> Any:
        meta = meta_from_array(self.rows, dtype=self.schema.dtype)
        return self.map(_read, meta if self.schema.sparse else dense(meta), self.schema.n_features)

    def _follow(self) -> None:
        """`rows` tells only how the rows are cut into chunks, and where they are."""
        self.rows, self.n_rows, self.weights = self.raw.rows, self.raw.n_rows, self.raw.weights


def _on_prepared(work: Callable[[Partition], Any], chain: Chain, partition: Partition) -> Any:
    return work(replace(partition, table=PreparedTable(partition.table, chain, partition.first_row)))


def _read(partition: Partition) -> Array:
    return partition.table.read()
