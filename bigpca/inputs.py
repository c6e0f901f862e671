"""Input to a fit may mix rows with summaries, in memory or saved. This separates the two."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bigpca import storage
from bigpca.sources.files import find_files
from bigpca.summary import Summary


class Inputs(NamedTuple):
    summary: Summary | None
    """The sum of all the summaries and saved models."""
    data: Any
    """The rest, as `open_source` takes it. None if there are only summaries."""


def separate(given: Any) -> Inputs:
    items = list(given) if isinstance(given, list | tuple) and any(isinstance(x, Summary) for x in given) else [given]
    summaries: list[Summary | Path] = []
    files: list[Path] = []
    others = []
    for item in items:
        if isinstance(item, Summary):
            summaries.append(item)
        elif paths := find_files(item):
            for path in paths:
                (summaries if storage.is_saved(path) else files).append(path)
        else:
            others.append(item)
    if not summaries:
        return Inputs(None, given)
    if len(others) + bool(files) > 1:
        raise ValueError("Summaries can be listed with files, or with one other input. Add more with partial_fit.")
    return Inputs(_total(summaries), others[0] if others else files or None)


def _total(summaries: list[Summary | Path]) -> Summary:
    loaded = _loaded(summaries)
    first_name, total = next(loaded)
    for name, summary in loaded:
        try:
            total = total.plus(summary, name, first_name)
        except ValueError as error:
            raise ValueError(f"Cannot add {name}. {error}") from None
    return total


def _loaded(summaries: list[Summary | Path]) -> Iterator[tuple[str, Summary]]:
    """One at a time, since a large job has thousands."""
    seen = set()
    for index, item in enumerate(summaries):
        name, key = (str(item), item.resolve()) if isinstance(item, Path) else (f"summary {index}", id(item))
        saved = storage.load(item) if isinstance(item, Path) else item
        summary = saved if isinstance(saved, Summary) else saved.continued()
        if key in seen and not summary.shards:  # a shard's own error says which it is
            raise ValueError(f"{name} is repeated, so its rows would count twice.")
        seen.add(key)
        yield name, summary
