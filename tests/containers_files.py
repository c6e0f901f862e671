"""Files for the `container` fixture. test_formats.py runs every format on fewer inputs."""

from tests import writers
from tests.containers import Container, is_native

CONTAINERS = [
    Container("parquet", writers.parquet, holds=is_native),
    Container("parquet-lists", writers.parquet_folder, holds=is_native),
    Container("hdf5-gzip", writers.WRITERS["hdf5-gzip"], holds=is_native),
]
