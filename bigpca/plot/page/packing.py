"""Data as the page holds it, and the way to keep a part within its room. assets/data.js unpacks it."""

import json
import math
from base64 import b64encode
from collections.abc import Callable
from typing import Any

import numpy as np

VALUE_BYTES = 16 / 3
"""A float32 in base64."""
LONGEST_TEXT = 120
"""Of a name or a label, in Latin letters."""


def packed(values: np.ndarray) -> dict[str, Any]:
    """Numbers as float32, scaled by a power of two so that those of any size keep seven digits."""
    exponent = math.frexp(np.abs(values[np.isfinite(values)]).max(initial=0))[1] - 1
    return {"exponent": exponent, "float32": b64encode(np.ldexp(values, -exponent).astype("<f4").tobytes()).decode()}


def to_json(contents: Any) -> str:
    """ASCII that is safe inside a script element, which only a "<" can end."""
    return json.dumps(contents, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def within(room: float, size: int, make: Callable[[int], Any]) -> Any:
    """`make(size)`, for as much smaller a size as it takes to fit in `room` bytes."""
    while (taken := len(to_json(part := make(size)))) > room and size > 1:
        size = max(1, int(0.95 * size * room / taken))
    return part
