"""Memory maps give their pages back."""

import re
from pathlib import Path

import numpy as np

from bigpca.io.containers.array import array_table
from tests.processes import linux_only


@linux_only
def test_pages_that_the_next_block_brought_back_are_released_with_it(tmp_path):
    np.save(path := tmp_path / "rows.npy", np.ones((2**13, 128)))
    table = array_table(X := np.load(path, mmap_mode="r"))
    assert X[2**12 - 2**10 :].all()  # as the system does when it maps the pages around the second half's first
    table.slice(2**12, 2**13).release()
    resident = re.search(rf"{re.escape(str(path))}.*?Rss: *(\d+) kB", Path("/proc/self/smaps").read_text(), re.S)
    assert resident and int(resident[1]) < 512
