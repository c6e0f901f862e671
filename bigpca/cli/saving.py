"""Saving a model or a summary. It replaces only an earlier result of its own kind.

`-o data/*.npy` or `-o parts/*.npz`, with the output's name forgotten, would put it in the first input's place.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bigpca.cli.shared import check_files
from bigpca.io.scan import Scan

if TYPE_CHECKING:
    from bigpca.core.summary import Summary
    from bigpca.engine.result import Fit

REMEDY = "Choose another name for the output, or delete that file first."


def check_saving(inputs: Scan, output: Path | None, kind: str) -> None:
    """Find what is wrong with the paths now, and not after a cluster has started or the data has been read."""
    from bigpca.io.files.formats import format_by_name, is_saved
    from bigpca.io.writers.guard import check_output

    if output is None:
        return check_files(inputs, None)
    check_output(inputs, output, is_saved=True)
    file = output.expanduser()
    if file.is_file() and file.stat().st_size and not is_saved(file):
        raise FileExistsError(f"{output} holds data, which -o would replace. Give it a name such as {kind}.npz.")
    if format_by_name(file.name) not in (None, "npz") or file.suffix.lower() in (".html", ".htm", ".json"):
        raise ValueError(f"A {kind} is a .npz file, so {output} would mislead. Give it a name such as {kind}.npz.")
    if (older := _load(file)) and _kind(older) != kind:
        raise FileExistsError(f"{output} holds a {_kind(older)}, which -o would replace with a {kind}. {REMEDY}")
    return None


def save(result: "Summary | Fit", inputs: Scan, output: Path) -> None:
    from bigpca.engine import storage

    older = _load(output) if _may_be_first_input(output.expanduser(), inputs, _kind(result)) else None
    if older and not _has_same_rows(result, older):
        raise FileExistsError(f"{output} holds other rows, and looks like one more of the inputs. {REMEDY}")
    storage.save(result, output)


def _may_be_first_input(output: Path, inputs: Scan, kind: str | None) -> bool:
    """Whether a shell's glob for the inputs, which are saved files of the output's kind, would have put it first."""
    from bigpca.io.files.urls import is_url, local_path

    if is_url(inputs.data[0]) or not output.exists():
        return False
    ours, first = output.absolute(), local_path(inputs.data[0]).absolute()
    is_sibling = ours.name == first.name or (ours.parent, ours.suffix) == (first.parent, first.suffix)
    is_before = _letters(ours) <= _letters(first) or str(ours) < str(first)
    are_alike = all(not is_url(name) and local_path(name).suffix == first.suffix for name in inputs.data)
    return is_sibling and is_before and are_alike and first.is_file() and _kind(_load(first)) == kind


def _letters(path: Path) -> str:
    """Most locales sort by the letters alone."""
    return "".join(filter(str.isalpha, str(path).casefold()))


def _has_same_rows(first: Any, second: Any) -> bool:
    """As when a command is run again."""
    import numpy as np

    ours, theirs = (getattr(item, "summary", item) for item in (first, second))
    if not (ours and theirs) or (ours.count, ours.n_features) != (theirs.count, theirs.n_features):
        return False
    return np.allclose(ours.mean, theirs.mean, rtol=1e-9, atol=0, equal_nan=True)


def _load(file: Path) -> "Summary | Fit | None":
    """None if it is absent or damaged, and so cannot be lost."""
    from bigpca.engine import storage
    from bigpca.io.files.formats import is_saved

    try:
        return storage.load(file) if is_saved(file.expanduser()) else None
    except (FileNotFoundError, ValueError):
        return None


def _kind(item: object) -> str | None:
    from bigpca.core.summary import Summary

    return None if item is None else "summary" if isinstance(item, Summary) else "model"
