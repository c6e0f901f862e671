"""Where partitions run."""

from bigpca.backends.base import Backend
from bigpca.backends.threads import Threads
from bigpca.options import Options
from bigpca.sources.base import Source


def choose_backend(source: Source, options: Options) -> Backend:
    device = source.schema.device
    if options.backend == "cupy" or (options.backend == "auto" and device is not None):
        from bigpca.backends.gpu import Gpu

        return Gpu(device, options.threads)
    if device is not None:
        raise ValueError(
            f"The data is on a GPU, but backend is {options.backend!r}. "
            "Leave backend as 'auto', or copy the data to the host."
        )
    return Threads(options.threads)
