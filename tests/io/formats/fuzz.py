"""Damaged .npy headers and sparse indices, read under a cap on memory: python -m tests.io.formats.fuzz COUNT FOLDER

Each file gives a ValueError that names it, or the matrix that NumPy or a plain loop makes of the same file.
"""

import faulthandler
import io
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import sparse

from bigpca._util.arrays import dense
from bigpca.io.opening import open_source

SECONDS_A_CASE, BYTES = 20, 2**30
NUMBERS = [0, 1, -1, 2, 3, 5, 12, 127, 2**31 - 1, 2**31, 2**32 + 1, 2**63 - 1, -(2**63)]
WORDS = [
    *map(str, NUMBERS),
    "True",
    "None",
    "1.5",
    "(3, 4)",
    "()",
    "[]",
    "'|O'",
    "'>f8'",
    "'<c8'",
    "'<U2'",
    "'|V0'",
    "(" * 300,
]


def damaged_npy(rng, path):
    np.save(stream := io.BytesIO(), np.asarray(rng.random((3, 4)), order=rng.choice(["C", "F"])))
    data = bytearray(stream.getvalue())
    if rng.random() < 0.5:
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(6, 80)
            data[at : at + rng.integers(2)] = bytes(
                rng.choice([rng.integers(256), *b"0123-,()'"], rng.integers(2)).tolist()
            )
    else:
        parts = {"descr": "'<f8'", "fortran_order": "False", "a": "3", "b": "4"}
        parts |= {name: rng.choice(WORDS) for name in rng.choice(list(parts), rng.integers(1, 3))}
        text = "{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': ({a}, {b})}}".format(**parts).encode()
        length = len(text) if rng.random() < 0.9 else 2**32 - 1
        data = b"\x93NUMPY\x02\x00" + length.to_bytes(4, "little") + text + data[128:]
    path.write_bytes(data)

    def expected():
        values = np.load(path)
        return values.reshape(len(values), -1)

    return expected


def damaged_sparse(rng, path):
    matrix = sparse.csr_array(rng.integers(0, 3, (5, 4)) * 1.0).asformat(layout := rng.choice(["csr", "csc", "coo"]))
    names = ("data", "row", "col") if layout == "coo" else ("data", "indices", "indptr")
    arrays = {name: getattr(matrix, name).astype(np.int64) for name in names} | {"shape": np.array(matrix.shape)}
    for name in rng.choice(list(arrays), rng.integers(1, 3), replace=False):
        values, way = arrays[name], rng.integers(6)
        if way < 3:
            values[rng.integers(len(values))] = rng.choice(NUMBERS)
        dtype = rng.choice(["i1", "u1", "i4", ">i4", "u8", "f8"])
        arrays[name] = [values, values, values.astype(dtype), values[1:], values + 1, values[None]][way]
    np.savez(path, format=layout, **arrays)

    def expected():
        data, minor, last = (arrays[name].tolist() for name in names)
        major = last if layout == "coo" else np.repeat(range(len(last) - 1), np.diff(last)).tolist()
        cells, totals = zip(*((major, minor) if layout == "csr" else (minor, major)), strict=True), Counter()
        for cell, value in zip(cells, data, strict=True):
            assert all(0 <= at < length for at, length in zip(cell, arrays["shape"].tolist(), strict=True))
            totals[cell] += value
        return totals

    return expected


def outcome(rng, path):
    expected = (damaged_npy if path.suffix == ".npy" else damaged_sparse)(rng, path)
    try:
        table = open_source(path).table
        found = table.slice(0, min(table.n_rows, 200)).read()  # a COO matrix may truly have billions of empty rows
    except ValueError as error:
        assert path.name in str(error) and len(str(error)) < len(str(path)) * 2 + 400, error
        return "refused"
    if path.suffix == ".npy":
        np.testing.assert_array_equal(dense(found), expected().astype(found.dtype))
        return "read"
    (found := sparse.csr_array(found)).check_format()
    wanted, found = {cell: value for cell, value in expected().items() if cell[0] < 200}, found.todok()
    assert set(found.keys()) <= set(wanted)
    for cell, value in wanted.items():  # integers wrap, as in SciPy
        assert found[cell] == (value if found.dtype.kind == "f" else np.array(value % 2**64, "u8").astype(found.dtype))
    return "read"


def main(count, folder):
    warnings.simplefilter("ignore")
    if sys.platform == "linux":
        import resource

        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
    outcomes = Counter()
    for seed in range(count):
        faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
        path = folder / f"case{('.npy', '.npz')[seed % 2]}"
        try:
            outcomes[path.suffix, outcome(np.random.default_rng(seed), path)] += 1
        except BaseException as error:
            error.add_note(f"with seed {seed}")
            raise
    assert len(outcomes) == 4, outcomes
    print(dict(outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
