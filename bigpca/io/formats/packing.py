"""The CF conventions for missing and packed values, which NetCDF, HDF5 and Zarr files keep in attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Packing:
    dtype: np.dtype
    """Of the unpacked values."""
    unsigned: np.dtype | None
    gaps: tuple[Any, ...]
    """The stored values that mean "missing"."""
    low: Any
    high: Any
    scale: Any
    offset: Any

    @classmethod
    def of(cls, attributes: Mapping[str, Any], stored: np.dtype) -> "Packing":
        is_unsigned = stored.kind == "i" and attributes.get("_Unsigned") in ("true", b"true")
        meant = np.dtype(f"u{stored.itemsize}") if is_unsigned else stored

        def numbers(name: str) -> np.ndarray:
            found = np.ravel(attributes.get(name, []))
            return found[found == found] if found.dtype.kind in "iuf" else np.empty(0)

        def as_stored(name: str) -> list[Any]:
            """As the netCDF library does, pass over values that the stored type cannot hold."""
            found = numbers(name)
            with np.errstate(all="ignore"):
                cast = found.astype(meant)
            return list(cast if stored.kind == "f" or found.dtype == stored else cast[cast == found])

        gaps = tuple(dict.fromkeys(as_stored("_FillValue") + as_stored("missing_value")))
        valid = as_stored("valid_range")
        low, high = (
            valid if len(valid) == 2 else (next(iter(as_stored(f"valid_{end}")), None) for end in ("min", "max"))
        )
        scale, offset = (next(iter(numbers(name)), None) for name in ("scale_factor", "add_offset"))
        factors = [factor.dtype for factor in (scale, offset) if factor is not None]
        changes = gaps or factors or low is not None or high is not None
        dtype = np.result_type(meant, np.float32, *factors) if changes else meant
        return cls(dtype, meant if is_unsigned else None, gaps, low, high, scale, offset)

    @property
    def is_idle(self) -> bool:
        return not self.gaps and all(x is None for x in (self.unsigned, self.low, self.high, self.scale, self.offset))

    def unpack(self, slab: np.ndarray) -> np.ndarray:
        """The values, with NaN for those that are missing. It may overwrite `slab`."""
        if self.is_idle:
            return slab
        slab = slab if self.unsigned is None else slab.astype(self.unsigned)
        masks = [slab == gap for gap in self.gaps]
        masks += [test(slab, end) for test, end in ((np.less, self.low), (np.greater, self.high)) if end is not None]
        values = slab.astype(self.dtype, copy=not slab.flags.writeable)
        for mask in masks:
            np.putmask(values, mask, np.nan)
        if self.scale is not None:
            values *= self.scale
        if self.offset is not None:
            values += self.offset
        return values
