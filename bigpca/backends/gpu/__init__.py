"""Partitions on one GPU: in place if they are there already, or else streamed through it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bigpca._util.arrays import on_device
from bigpca._util.devices import free_device_bytes, namespace_on, require_cupy
from bigpca._util.memory import check_limit, in_megabytes
from bigpca._util.progress import Progress
from bigpca.backends.base import Backend, Combine, Context, Schedule, T, Task
from bigpca.backends.gpu.download import Download
from bigpca.backends.gpu.ring import Ring
from bigpca.backends.gpu.upload import BUFFERS, uploaded, within
from bigpca.io.base import Source
from bigpca.io.writers.base import Sink

BATCH_BYTES = 2**28
"""Host rows reach the kernels in batches of this size: a few milliseconds of the bus."""
ROWS_PER_FEATURE = 4
"""Each batch ends in a few passes over a d x d matrix, so one of wide rows is made this much longer than d."""
FEWEST_ROWS = 64
SHARE_OF_FREE = 0.6
"""The rest is left for cuBLAS, cuSOLVER, rows on their way back to the host, and gaps in CuPy's pool."""


class Gpu(Backend):
    name = "cupy"
    gpu = True

    def __init__(self, device: int | None, threads: int) -> None:
        """`device` is None for the current one. `threads` copy rows between the host's memory and the ring."""
        self.device = require_cupy().cuda.Device(device).id
        self.threads = threads

    def reduce(
        self, task: Task[T], combine: Combine[T], source: Source, plan: Schedule, progress: Progress
    ) -> T | None:
        context, total = Context(tick=progress.advance), None
        with namespace_on(self.device), ExitStack() as stack:
            rows = partition_rows(source, plan)
            partitions = within(rows, source.partitions(rows))
            if source.schema.device is None:
                ring = Ring(self.device, self.threads, source.schema.n_features, plan.memory_limit)
                partitions = stack.enter_context(uploaded(partitions, ring))
            for partition in partitions:
                result = task(partition, context)
                total = result if total is None else combine([total, result])
            require_cupy().cuda.get_current_stream().synchronize()  # the result may be read on another stream
        return total

    @contextmanager
    def outlet(self, sink: Sink, plan: Schedule) -> Iterator[Sink]:
        if on_device(sink.room(0, 0)):
            yield sink
            return
        with namespace_on(self.device), Ring(self.device, self.threads, sink.width, plan.memory_limit) as ring:
            download = Download(sink, ring)
            yield download
            download.finish()


def partition_rows(source: Source, plan: Schedule) -> int:
    """As many rows as the GPU's free memory and the memory limit leave room to work on."""
    in_place = source.schema.device is not None and source.n_rows is not None
    stored_bytes = source.schema.row_bytes if source.n_rows is not None else 8 * source.schema.n_features
    row_bytes = plan.task_bytes / plan.block_rows + (0 if in_place else BUFFERS * stored_bytes)
    wide = min(ROWS_PER_FEATURE * source.schema.n_features, 4 * BATCH_BYTES // stored_bytes)
    most = max(1, source.n_rows or 0) if in_place else max(FEWEST_ROWS, BATCH_BYTES // stored_bytes, wide)
    wanted = plan.shared_bytes + min(most, source.n_rows or most, plan.block_rows if in_place else most) * row_bytes

    room = SHARE_OF_FREE * free_device_bytes()
    if min(room, plan.memory_limit or room) >= wanted:
        return most
    needed = plan.shared_bytes + FEWEST_ROWS * row_bytes
    check_limit(needed, plan.memory_limit)
    if room < needed:
        raise MemoryError(
            f"This job needs {in_megabytes(needed / SHARE_OF_FREE)} of free GPU memory, but there is "
            f"{in_megabytes(room / SHARE_OF_FREE)}. Free some, or use backend='numpy' with the data on the host."
        )
    return int((min(room, plan.memory_limit or room) - plan.shared_bytes) / row_bytes)
