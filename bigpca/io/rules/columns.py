"""Which of a table's columns are features. The rest are labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Literal, NamedTuple

from bigpca._util.text import ITEM, listed
from bigpca.io.scan import Names, Scan

ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|rownames|__index_level_\d+__|__null_dask_index__")
"""What pandas, R and Dask call an index that has no name."""


class Field(NamedTuple):
    name: str
    kind: Literal["number", "list", "index", "label"]
    """An index is no feature unless it is asked for, though it may hold numbers."""


def choose(fields: Sequence[Field], scan: Scan, owner: object) -> list[int]:
    """The positions of the features, in order."""
    names = [field.name for field in fields]
    expected = _expected(names, scan, owner)
    # What is excluded from the first file, or from the model's, need not be in the others.
    excluded = set(positions(scan.exclude, names, owner, required=expected is None))
    if scan.columns is not None:
        chosen = positions(scan.columns, names, owner)
    elif expected is None:
        chosen = _by_default(fields, excluded, owner)
    else:
        chosen = expected
        if scan.like and (extra := set(_by_default(fields, excluded, owner)) - set(expected)):
            raise ValueError(
                f"{owner} has numbers in {names[min(extra)]!r}, but {scan.like} has not. "
                "Leave it out with exclude (--exclude), or choose with columns (--columns)."
            )
    chosen = [index for index in chosen if index not in excluded]
    if not chosen:
        raise ValueError(f"{owner} has no numeric column to use. Its columns are {listed(names)}.")
    counts = Counter(names)
    for index in chosen:
        if counts[names[index]] > 1:
            raise ValueError(f"{owner} has {counts[names[index]]} columns named {names[index]!r}. Rename them.")
        if fields[index].kind == "label":
            raise ValueError(f"Column {names[index]!r} of {owner} does not hold numbers, so it cannot be a feature.")
    return expected if expected is not None and set(expected) == set(chosen) else chosen


def positions(wanted: Names, names: Sequence[str], owner: object, required: bool = True) -> list[int]:
    """Where the columns are that `wanted` gives by name, position, run (first:last) or pattern."""
    places = {name: index for index, name in enumerate(names)}

    def find(item: str | int) -> Iterable[int]:
        if isinstance(item, Integral):
            if not -len(names) <= int(item) < len(names):
                raise ValueError(f"{owner} has {len(names)} columns, so there is none at position {item}.")
            return [int(item) % len(names)]
        name = str(item)
        if name in places:
            return [places[name]]
        first, _, last = name.partition(":")
        if first in places and last in places and places[first] <= places[last]:
            return range(places[first], places[last] + 1)
        matches = [index for index, other in enumerate(names) if fnmatchcase(other, name)]
        if matches or not required:
            return matches
        raise no_such_column(name, names, owner)

    return list(dict.fromkeys(index for item in wanted for index in find(item)))


def no_such_column(name: str, names: Sequence[str], owner: object) -> ValueError:
    hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, names, 1))
    return ValueError(f"{owner} has no column {name!r}.{hint} Its columns are {listed(names)}.")


def set_aside(names: Sequence[str], chosen: Iterable[int]) -> tuple[str, ...]:
    features = set(chosen)
    return tuple(name for index, name in enumerate(names) if index not in features)


def _expected(names: Sequence[str], scan: Scan, owner: object) -> list[int] | None:
    if scan.expected is None:
        return None
    places = {name: index for index, name in enumerate(names)}
    found = {}
    for name in scan.expected:
        column = item[1] if name not in places and (item := ITEM.fullmatch(name)) else name
        if column not in places:
            raise no_such_column(column, names, owner)
        found[places[column]] = True
    return list(found)


def _by_default(fields: Sequence[Field], excluded: set[int], owner: object) -> list[int]:
    """Numbers that sit beside a column of embeddings are ids and counts, which would swamp it."""
    chosen = [index for index, field in enumerate(fields) if field.kind in ("number", "list") and index not in excluded]
    chosen = [index for index in chosen if not ROW_NAMES.fullmatch(fields[index].name)]
    lists = [index for index in chosen if fields[index].kind == "list"]
    if len(lists) > 1:
        names = listed(fields[index].name for index in lists)
        raise ValueError(f"{owner} has several list columns: {names}. Choose with columns (--columns).")
    return lists or chosen
