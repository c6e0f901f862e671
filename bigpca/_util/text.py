"""Words for messages."""

import re
from collections.abc import Iterable
from itertools import groupby

MOST_LISTED = 20


ITEM = re.compile(r"(.*)\[\d+\]", re.DOTALL)
"""The name of one feature in a list column, such as embedding[3]."""


def listed(names: Iterable[str]) -> str:
    """Names for a message, with the features of a list column as one."""
    short = []
    for stem, group in groupby(names, lambda name: (match := ITEM.fullmatch(name)) and match[1]):
        run = list(group)
        short += [f"{stem} ({len(run):,} values)"] if stem and len(run) > 1 else run
    more = f" and {len(short) - MOST_LISTED:,} more" if len(short) > MOST_LISTED else ""
    return ", ".join(short[:MOST_LISTED]) + more
