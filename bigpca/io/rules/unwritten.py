"""Chunks that were never written. HDF5 and Zarr would read them as the fill value, which is usually 0."""

from typing import Any

import numpy as np

from bigpca.io.rules.cf import Packing


def may_be_absent(fill_value: Any, stored: np.dtype, packing: Packing, fill_chunks: bool | None) -> bool:
    """By default, only if they become missing values, which never pass unnoticed."""
    if fill_chunks is not None or stored.kind not in "iuf":
        return bool(fill_chunks)
    return bool(np.isnan(packing.unpack(np.full(1, fill_value or 0, stored))[0]))


def absent(what: str, owner: object, fill_value: Any) -> ValueError:
    return ValueError(
        f"In {owner}, {what} is not there, so its writing may have stopped. If it was left out for holding only "
        f"the fill value, {fill_value or 0}, give fill_chunks=True (--fill-chunks)."
    )
