"""Input to a fit may mix rows with summaries, in memory or saved. This separates the two."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bigpca.core.summary import Summary
from bigpca.engine import storage
from bigpca.io.files.finding import find_files
from bigpca.io.files.formats import is_saved
from bigpca.io.files.urls import File
from bigpca.io.scan import Scan


class Inputs(NamedTuple):
    summary: Summary | None
    """The sum of all the summaries and saved models."""
    data: Any
    """The rest, as `open_source` takes it. None if there are only summaries."""


def separate(given: Any) -> Inputs:
    if isinstance(given, np.ndarray):
        return Inputs(None, given)
    items = list(given) if isinstance(given, list | tuple) and any(isinstance(x, Summary) for x in given) else [given]
    summaries: list[Summary | File] = []
    files: list[Any] = []
    scans: list[Scan] = []
    others = []
    for item in items:
        if isinstance(item, Summary):
            summaries.append(item)
        elif paths := find_files(item):
            for path in paths:
                (summaries if is_saved(path) else files).append(path)
            scans += [item] if isinstance(item, Scan) else []
        else:
            others.append(item)
    if not summaries:
        return Inputs(None, given)
    if len(others) + bool(files) > 1 or len(scans) > 1:
        raise ValueError("Summaries can be listed with files, or with one other input. Add more with partial_fit.")
    data = replace(scans[0], data=files) if scans and files else files
    return Inputs(_total(summaries), others[0] if others else data or None)


def _total(summaries: list[Summary | File]) -> Summary:
    loaded = _loaded(summaries)
    first_name, total = next(loaded)
    for name, summary in loaded:
        try:
            total = total.plus(summary, name, first_name)
        except ValueError as error:
            raise ValueError(f"Cannot add {name}. {error}") from None
    return total


def _loaded(summaries: list[Summary | File]) -> Iterator[tuple[str, Summary]]:
    """One at a time, since a large job has thousands."""
    seen = set()
    for index, item in enumerate(summaries):
        name, key = (f"summary {index}", id(item.moments)) if isinstance(item, Summary) else (str(item), item.resolve())
        saved = item if isinstance(item, Summary) else storage.load(item)
        summary = saved if isinstance(saved, Summary) else saved.continued()
        if key in seen and not summary.shards:  # a shard's own error says which it is
            raise ValueError(f"{name} is repeated, so its rows would count twice.")
        seen.add(key)
        yield name, summary
