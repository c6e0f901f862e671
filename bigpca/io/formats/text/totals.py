"""Rows that sum up the others. They are known by their labels or, in a file of one chunk, by their values."""

import re
from itertools import takewhile

import numpy as np

from bigpca.io.formats.text.rows import Rows

TOTAL = re.compile(
    r'(?:^|[,;|\t])[ "]*((?:grand |sub)?totals?(?: [^\d,;|\t" .+-][^,;|\t"]{0,20})?|(?-i:All)|overall|sum|summe|'
    r'gesamt|mean|average|avg|median|std|sd|min|max|count|(?:25|50|75)%):?[ "]*(?:[,;|\t]|$| +[-+.\d])',
    re.IGNORECASE,
)
WEAK_WORDS = {"max", "count", "25%", "50%", "75%"}
"""Alone, these are as likely to be a name or a value."""
LAST_ROWS = 8
FEWEST_ROWS = 8
"""With fewer, a row may be the sum of the others by chance."""


def check_last_labels(rows: Rows, owner: object) -> None:
    """A word that labels other rows too, as in a column of statistics or names, is no sign."""
    found = (TOTAL.search(rows.text(row)[:1000]) for row in range(len(rows) - 1, -1, -1)[:LAST_ROWS])
    words = [match[1] for match in takewhile(bool, found) if match and rows.data.count(match[1].encode()) == 1]
    if {word.lower() for word in words} - WEAK_WORDS:
        last = "last row of {} is" if len(words) == 1 else f"last {len(words)} rows of {{}} are"
        raise ValueError(
            f"The {last.format(owner)} labelled {', '.join(map(repr, reversed(words)))}, and may sum up the others. "
            f"Give skip_footer={len(words)} (--skip-footer) to leave that out, or 0 to use it."
        )


def check_values(values: np.ndarray, owner: object, *, first: bool, last: bool) -> None:
    """`values` are all the rows of a file. `first` and `last` say which ends the user has not vouched for."""
    if len(values) < FEWEST_ROWS:
        return
    values = values[:, :24]
    if last and (name := _summary_name(values[-1], values[:-1])):
        raise ValueError(
            f"The last row of {owner} holds the {name} of the others. "
            "Give skip_footer=1 (--skip-footer) to leave it out, or 0 to use it."
        )
    if first and (name := _summary_name(values[0], values[1:])):
        raise ValueError(
            f"The first row of {owner} holds the {name} of the others. "
            "Delete it or, to use it, say whether the file has a header (--header or --no-header)."
        )


def _summary_name(row: np.ndarray, others: np.ndarray) -> str | None:
    """It must agree in most columns that vary, and in too many to be chance. Printing may have rounded it."""
    with np.errstate(all="ignore"):
        sums, counts = np.nansum(others, 0), (others == others).sum(0)
        slack = 0.01 * np.sqrt(np.nansum((others - sums / counts) ** 2, 0) / counts)
        varies = (slack > 1e-12 * abs(row)) & np.isfinite(row)
        for name, expected, fewest in ("sums", sums, 2), ("means", sums / counts, 4):
            agrees = varies & (row != 0) & (abs(row - expected) <= slack) & (others != row).all(0)
            if agrees.sum() >= max(fewest, 0.6 * varies.sum()):
                return name
    return None
