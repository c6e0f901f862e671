"""Cuts files into shards for separate jobs."""

from bigpca.core.shards import Shard
from bigpca.engine.fingerprint import identity, place, version
from bigpca.io.base import Partition, TableSource
from bigpca.io.views.part import PartSource


def take_shard(source: TableSource, number: int, total: int) -> tuple[PartSource, Shard]:
    """The rows of one shard of some files, and its label."""
    if not 0 <= number < total:
        raise ValueError(f"A shard is I/N with I from 0 to N - 1, but this is {number}/{total}.")
    start, stop = (source.table.n_rows * edge // total for edge in (number, number + 1))
    weights = None if source.weights is None else source.weights[start:stop]
    name = source.paths[0].name + (f" and {len(source.paths) - 1} more" if len(source.paths) > 1 else "")
    part = PartSource(Partition(source.table.slice(start, stop), start, weights), source.paths)
    part.reading, part.versions, part.marks = source.reading, source.versions, source.marks
    return part, Shard(number, total, identity(source), name, place(source), version(source))
