"""An HDF5 dataset or group that h5py has open is read as its file would be."""

from bigpca.io.formats.hdf5 import OPTIONS, open_table

__all__ = ["OPTIONS", "open_table"]
