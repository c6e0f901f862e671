"""An iterator's labels, held in a scratch file from the pass that reads them until they are written."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.base import Table


class LabelSpool:
    """Each batch is an Arrow stream of its own, since its types need not be those of the last."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def filled_from(self, tables: Iterator[Table], names: Sequence[str]) -> Iterator[Table]:
        """The same tables. Each one's labels are stored before the iterator can reuse their memory."""
        pa = require("pyarrow", "keep")
        with pa.output_stream(self.path, None, 2**16) as file:
            for table in tables:
                for batch in table.labels(names) if table.n_rows else ():
                    with pa.ipc.new_stream(file, batch.schema) as stream:
                        stream.write_table(batch)
                yield table

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        """As a source's."""
        pa = require("pyarrow", "keep")
        with pa.OSFile(str(self.path)) as file:
            while file.tell() < file.size():
                yield pa.ipc.open_stream(file).read_all().select(names)
