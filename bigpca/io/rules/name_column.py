"""With samples in columns, whether the first numeric column holds names, such as gene ids, wavelengths or masses."""

import re

import numpy as np

from bigpca._util.text import shortened

ROWS, COLUMNS = 1000, 24
HEADING = re.compile(
    r"\W*((entrez|gene|probe|feature|wave ?(length|number)|lambda|raman|frequency|energy|channel|band|mass|m/?z|nm|ppm)"
    r"s?(id)?([\W_][^\d]*(-1\W*)?)?)?",
    re.IGNORECASE,
)
"""It may be empty, or go on with words or units. It has no number, as the sample gene_1 has."""


def holds_names(values: np.ndarray, headings: list[str], owner: object, *, has_labels: bool) -> bool:
    """`values` are the top left of the table's numbers. It is an error if the first column could be either."""
    values = values[np.isfinite(values[:, 0])].astype(np.float64)
    first, others, n_rows = values[:, 0], values[:, 1:], len(values)
    # Where labels already name the features, it takes more to doubt a sample.
    if n_rows < 3 or others.shape[1] <= has_labels or len(set(first)) < 0.9 * n_rows:
        return False
    with np.errstate(all="ignore"):
        steps = np.diff(values, axis=0)
        is_ordered = (steps > 0).all(0) | (steps < 0).all(0)
        is_even = (abs(steps - steps[0]) < 1e-3 * abs(steps)).all(0) & (n_rows >= 4)
        is_whole, has_fractions = (first % 1 == 0).all(), (others % 1 > 0).sum() > np.isfinite(others).sum() / 2
    is_headed = bool(HEADING.fullmatch(headings[0]))
    is_scale = is_even[0] and not is_even[1:].any()
    if (is_headed and (is_whole or is_ordered[0])) or (not has_labels and (is_scale or (is_whole and has_fractions))):
        return True

    sizes = np.median(abs(np.nan_to_num(values)), axis=0)
    is_far = sizes[0] > 10 * sizes[1:].max() or 10 * sizes[0] < sizes[1:].min()
    is_sorted = is_ordered[0] and n_rows >= 8 and not is_ordered[1:].all()
    others_repeat = n_rows >= 20 and all(len(np.unique(column)) < 0.7 * n_rows for column in others.T)
    is_numbered = [bool(re.search(r"\d", heading)) for heading in headings]
    is_named_apart = not is_numbered[0] and all(is_numbered[1:])
    is_like_ids = is_whole and (has_fractions or others_repeat or (is_named_apart and (is_far or not has_labels)))
    if is_headed or is_like_ids or (not has_labels and (is_far or is_sorted)):
        raise ValueError(
            f"Column {shortened(headings[0])!r} of {owner} could be a sample, or names such as ids or wavelengths. If "
            "it holds names, leave it out with exclude (--exclude). If it is a sample, move it behind another."
        )
    return False
