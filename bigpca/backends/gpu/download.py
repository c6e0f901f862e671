"""Rows from the GPU to a sink on the host, while the kernels go on."""

from collections import deque
from concurrent.futures import Future

from bigpca._util.arrays import Array
from bigpca.backends.gpu.ring import Ring, Slot, as_matrix
from bigpca.io.writers.base import Sink


class Download(Sink):
    """It takes only rows that were computed in its own `room`."""

    def __init__(self, sink: Sink, ring: Ring) -> None:
        super().__init__(sink.width, sink.dtype)
        self.sink = sink
        self.ring = ring
        self.writes: deque[Future[None]] = deque()
        self.held: dict[Slot, Array] = {}
        """What each slot's copy reads, kept so that CuPy's pool cannot hand it out again too soon."""

    def room(self, first_row: int, n_rows: int) -> Array:
        return self.ring.cupy.empty((n_rows, self.width), self.dtype)

    def write(self, first_row: int, rows: Array) -> None:
        ring = self.ring
        ring.follow_kernels()
        slot_rows = ring.slot_bytes // max(1, self.width * self.dtype.itemsize)
        for start in range(0, len(rows), slot_rows):
            slot = ring.free.get()
            piece = self.held[slot] = rows[start : start + slot_rows]
            staged = as_matrix(slot.pinned, piece.shape, self.dtype)
            piece.get(stream=ring.stream, out=staged, blocking=False)
            slot.copied.record(ring.stream)
            self.writes.append(ring.submit(self._deliver, slot, first_row + start, staged))
            while self.writes and self.writes[0].done():
                self.writes.popleft().result()

    def finish(self) -> None:
        while self.writes:
            self.writes.popleft().result()

    def _deliver(self, slot: Slot, first_row: int, staged: Array) -> None:
        try:
            slot.copied.synchronize()
            del self.held[slot]
            self.sink.write(first_row, staged)
        finally:
            self.ring.free.put(slot)
