"""The one place where a scan's options are applied to what a reader describes, or refused.

A reader is a module in `containers` or `formats`. It has `open_table(data, scan)`, and `OPTIONS`, the options that it
applies itself. Those in `COMMON` that it does not list are applied here, and any other is refused.
"""

from dataclasses import replace
from types import ModuleType
from typing import Any

from bigpca.io.base import Table
from bigpca.io.scan import DEFAULTS, Scan
from bigpca.io.views.picked import picked

COMMON = ("columns", "exclude", "rows", "na_values")
FOR_FILES = ("format", "storage_options")


def read(reader: ModuleType, data: Any, scan: Scan, owner: object) -> Any:
    """`data` as `scan` asks for it: a `Table`, or a lazy `Source` if it is in Dask. Messages call it `owner`."""
    own = reader.OPTIONS
    scan.allow([*own, *COMMON, *(FOR_FILES if ".formats." in reader.__name__ else ())], owner)
    common = {
        name: DEFAULTS[name] for name in COMMON if name not in own and (name != "exclude" or "columns" not in own)
    }
    for name in ("rows", "na_values"):
        if name in common and name in scan.given():
            raise ValueError(f"{name} does not apply to {owner}.")
    table = reader.open_table(data, replace(scan, **common))
    return table if "columns" in own or not isinstance(table, Table) else picked(table, scan, owner)
