"""What is wrong with a cluster that cannot run a pass, found out before it starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from bigpca import __version__
from bigpca.io.files.urls import File

FILES_CHECKED = 16
"""Each worker looks for this many of the files before a pass. A task reports any other that it cannot open."""

_sound: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
"""For each client, the workers that have the right version. Asking again would add 5 ms to every pass."""


def check_cluster(client: Any, inputs: Sequence[File], output: Path | None) -> None:
    """Raise if the scheduler or a worker lacks this version of bigpca, or a worker cannot see the files."""

    def fault(version: str, sizes: dict[str, int]) -> str | None:  # nested, so that it is sent by value
        import os

        try:
            import bigpca
        except ImportError as error:
            return f"cannot import bigpca ({error}). Install it in that environment."
        if bigpca.__version__ != version:
            return f"has bigpca {bigpca.__version__}, but this process has {version}. Install the same version."
        for path, size in sizes.items():
            if not os.access(path, os.R_OK) or (os.path.isfile(path) and os.path.getsize(path) != size):
                return f"cannot see {path}. It must be at that path on every worker, as on a shared file system."
        return None

    paths = [*inputs[:: max(1, len(inputs) // FILES_CHECKED)], *filter(None, [output])]
    sizes = {str(path): path.stat().st_size for path in paths if isinstance(path, Path)}
    if not sizes and client in _sound and client.nthreads().keys() <= _sound[client]:
        return
    # A worker that does not answer is no fault: the scheduler will give its tasks to the others.
    answers = client.run(fault, __version__, sizes, on_error="ignore")
    for address, found in answers.items():
        if found:
            raise RuntimeError(f"The worker at {address} {found}")
    if client not in _sound and (found := client.run_on_scheduler(fault, __version__, {})):
        raise RuntimeError(f"The scheduler {found}")
    _sound[client] = set(answers)
