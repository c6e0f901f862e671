"""Host partitions to the GPU in their stored type, with reading, copying and computing overlapped."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca._util.arrays import Array
from bigpca.backends.gpu.ring import Ring, as_matrix
from bigpca.io.base import Partition, Table
from bigpca.io.containers.array import ArrayTable

BUFFERS = 3
"""Device buffers: one for the kernels, one being filled, and one queued so that the bus never waits."""


class UploadedTable(ArrayTable):
    """Rows on the GPU that still know where they came from."""

    origin: Table

    def locate(self, row: int) -> str | None:
        return self.origin.locate(row)


@contextmanager
def uploaded(partitions: Iterator[Partition], ring: Ring) -> Iterator[Iterator[Partition]]:
    """The same partitions on the GPU. Each is valid until the next is asked for."""
    buffers: list[Array | None] = [None] * BUFFERS
    under_way: deque[tuple[Partition, list[Future[Any]]]] = deque()

    def start(partition: Partition, index: int) -> None:
        table, schema = partition.table, partition.table.schema
        size, buffer = table.n_rows * schema.row_bytes, buffers[index]
        if buffer is None or len(buffer) < size:
            buffer = buffers[index] = ring.cupy.empty(size, np.uint8)
        if table.column_major:
            ring.make_twins()
        ring.follow_kernels()  # they may still be reading this memory
        values = as_matrix(buffer, (table.n_rows, schema.n_features), schema.dtype)
        parts = Partition(table).split(ring.slot_bytes // schema.row_bytes)
        copies = [ring.submit(_copy_part, ring, part, values) for part in parts]
        arrived = UploadedTable(values, replace(schema, device=ring.device, sparse=False))
        arrived.origin = table
        under_way.append((replace(partition, table=arrived), copies))

    def finish() -> Partition:
        partition, copies = under_way.popleft()
        for copy in copies:
            ring.cupy.cuda.get_current_stream().wait_event(copy.result())
        return partition

    def stream() -> Iterator[Partition]:
        for index, partition in enumerate(partitions):
            start(partition, index % BUFFERS)
            if len(under_way) == BUFFERS:
                yield finish()
        while under_way:
            yield finish()

    with ring:
        yield stream()


def within(rows: int, partitions: Iterator[Partition]) -> Iterator[Partition]:
    """A file's chunk may be larger than a device buffer. It is then decoded on this thread, a buffer at a time."""
    for partition in partitions:
        yield from partition.pieces(rows) if partition.table.n_rows > rows else [partition]


def _copy_part(ring: Ring, part: Partition, target: Array) -> Any:
    """The event of the part's arrival. It is larger than a slot only if it is one chunk, which is then decoded once."""
    for piece in part.pieces(ring.slot_bytes // part.table.schema.row_bytes):
        _copy(ring, piece.table, target[piece.first_row :])
    return ring.stream.record()


def _copy(ring: Ring, table: Table, target: Array) -> None:
    """Read `table` into a slot, and queue its copy to the start of `target`."""
    target, slot = target[: table.n_rows], ring.free.get()
    try:
        slot.copied.synchronize()
        if table.column_major and slot.twin is not None:  # the GPU transposes far faster than the host
            staged, twin = (as_matrix(memory, target.shape[::-1], target.dtype) for memory in (slot.pinned, slot.twin))
            table.read_into(staged.T)
            twin.set(staged, stream=ring.stream)
            target[...] = twin.T
        else:
            staged = as_matrix(slot.pinned, target.shape, target.dtype)
            table.read_into(staged)
            target.set(staged, stream=ring.stream)
        slot.copied.record(ring.stream)
    finally:
        ring.free.put(slot)
