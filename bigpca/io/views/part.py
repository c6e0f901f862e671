"""One run of a source's rows as a source of its own, which keeps their numbers in the whole input."""

from collections.abc import Iterator

from bigpca.io.base import Partition, TableSource
from bigpca.io.files.urls import File


class PartSource(TableSource):
    def __init__(self, part: Partition, paths: tuple[File, ...] = ()) -> None:
        super().__init__(part.table)
        self.part = part
        self.weights = part.weights
        self.paths = paths

    def partitions(self, rows: int) -> Iterator[Partition]:
        return self.part.split(rows)
