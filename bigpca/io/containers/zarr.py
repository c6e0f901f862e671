"""A Zarr array or group that is open is read as its file would be."""

from bigpca.io.formats.zarr import OPTIONS, open_table

__all__ = ["OPTIONS", "open_table"]
