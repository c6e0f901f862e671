import pytest

import bigpca
from bigpca.io.opening import open_source
from tests import writers


@pytest.fixture
def read(tmp_path):
    writers.need_io()

    def table_of(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_source(bigpca.scan(tmp_path / name, **options)).table

    return table_of
