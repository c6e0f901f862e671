"""PLINK and 10x Genomics files, written from their published layouts."""

import numpy as np
from scipy.sparse import csc_array


def packed_calls(calls):
    """The bytes of a matrix of allele counts with a row for each variant, and -1 for a missing call."""
    codes = np.pad(np.array([3, 2, 0, 1], np.uint8)[calls], ((0, 0), (0, -calls.shape[1] % 4)))
    return (codes[:, ::4] + 4 * codes[:, 1::4] + 16 * codes[:, 2::4] + 64 * codes[:, 3::4]).tobytes()


def write_fam(bed, n_samples):
    bed.with_suffix(".fam").write_text("".join(f"f{i // 2} s{i} 0 0 {1 + i % 2} -9\n" for i in range(n_samples)))


def write_bim(bed, n_variants):
    bed.with_suffix(".bim").write_text("".join(f"1\trs{i}\t0\t{i + 1}\tA\tG\n" for i in range(n_variants)))


def write_bed(path, X):
    """`X` has a row for each sample, and NaN for a missing call."""
    path.write_bytes(b"\x6c\x1b\x01" + packed_calls(np.nan_to_num(X, nan=-1).astype(np.int8).T))
    write_fam(path, X.shape[0])
    write_bim(path, X.shape[1])
    return path


def write_tenx(path, X, names, types=None, genomes=()):
    """Cell Ranger 3's layout or, with `genomes`, the one before."""
    import h5py

    matrix, ids = csc_array(X.T), np.array([f"ENSG{i}" for i in range(len(names))], "S")
    with h5py.File(path, "w") as file:
        for group in map(file.create_group, genomes or ["matrix"]):
            group.create_dataset("data", data=matrix.data.astype(np.int32), compression="gzip", shuffle=True)
            group.create_dataset("indices", data=matrix.indices.astype(np.int64), compression="gzip", shuffle=True)
            group["indptr"], group["shape"] = matrix.indptr.astype(np.int64), np.array(matrix.shape, np.int32)
            group["barcodes"] = np.array([f"AAAC{i}-1" for i in range(len(X))], "S")
            if genomes:
                group["genes"], group["gene_names"] = ids, np.array(names, "S")
                continue
            group["features/id"], group["features/name"] = ids, np.array(names, "S")
            group["features/feature_type"] = np.array(types or ["Gene Expression"] * len(names), "S")
            group["features/genome"] = np.array(["GRCh38"] * len(names), "S")
    return path
