"""An .h5ad file is HDF5, in which AnnData's layout is recognised whatever the file is called."""

from bigpca.io.formats.hdf5 import OPTIONS, open_table

__all__ = ["OPTIONS", "open_table"]
