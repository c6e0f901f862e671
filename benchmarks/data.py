"""Data to time on, and the errors of an answer."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

BLOCK_VALUES = 2**22


def make_data(n_rows: int, n_features: int, dtype: Any = np.float32, seed: int = 0) -> np.ndarray:
    """Rows with a mean of 1, whose variances fall as 1/i in random directions. Integers fill the range of uint8."""
    return _drawn(n_rows, n_features, np.dtype(dtype), seed).copy()


@lru_cache(maxsize=6)
def _drawn(n_rows: int, n_features: int, dtype: np.dtype, seed: int) -> np.ndarray:
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((n_features, n_features)))[0]
    working = np.float64 if dtype == np.float64 else np.float32
    mixing = (basis / np.sqrt(np.arange(1, n_features + 1))[:, None]).astype(working)
    rng, X = np.random.default_rng(seed + 1), np.empty((n_rows, n_features), dtype)
    for block in _blocks(X):
        rows = rng.standard_normal(block.shape, working) @ mixing
        block[...] = rows + 1 if X.dtype.kind == "f" else (128 + rows * (32 / rows.std())).clip(0, 255)
    return X


def make_low_rank(n_rows: int, n_features: int, dtype: Any = np.float32) -> np.ndarray:
    """As `make_data`, where a square basis would be too large: 1/i for 1,000 components, and noise under those."""
    rng, rank = np.random.default_rng(0), min(n_rows, n_features, 1000)
    basis = rng.standard_normal((rank, n_features), np.float32)
    basis /= np.sqrt(n_features * np.arange(1, rank + 1, dtype=np.float32))[:, None]
    X, noise = np.empty((n_rows, n_features), dtype), (1 / n_features) ** 0.5
    for block in np.array_split(X, max(1, n_rows // 250)):
        block[...] = rng.standard_normal((len(block), rank), np.float32) @ basis
        block += 1 + noise * rng.standard_normal(block.shape, np.float32)
    return X


def make_embeddings(n_rows: int) -> np.ndarray:
    """GPT-2's first activations for random tokens and positions. Their layer norm leaves one direction no variance."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("openai-community/gpt2", "model.safetensors"), "np") as weights:
        names = "wte.weight", "wpe.weight", "h.0.ln_1.weight", "h.0.ln_1.bias"
        tokens, positions, gain, bias = map(weights.get_tensor, names)
    rng = np.random.default_rng(0)
    X = tokens[rng.integers(len(tokens), size=n_rows)]
    for block in _blocks(X):
        block += positions[rng.integers(len(positions), size=len(block))]
        block -= block.mean(axis=1, keepdims=True)
        block[...] = block / block.std(axis=1, keepdims=True) * gain + bias
    return X


def make_sparse(n_rows: int, n_features: int, density: float, dtype: Any = np.float32) -> Any:
    """Counts in random places. Each row is of one of 200 kinds, whose shares fall as 1/i, and which favour columns."""
    from scipy import sparse

    rng, per_row, parts = np.random.default_rng(0), round(-n_features * np.log1p(-density)), []
    shares, favoured = 1 / np.arange(1, 201), rng.integers(n_features, size=(200, 2 * per_row))
    for start in range(0, n_rows, 20_000):
        shape = min(20_000, n_rows - start), per_row
        kinds = rng.choice(200, (shape[0], 1), p=shares / shares.sum())
        own = favoured[kinds, rng.integers(2 * per_row, size=shape)]
        columns = np.where(rng.random(shape) < 0.4, own, rng.integers(n_features, size=shape)).astype(np.int32)
        arrays = 1 + rng.poisson(1, columns.size), columns.ravel(), np.arange(shape[0] + 1, dtype=np.int32) * per_row
        parts.append(sparse.csr_array(arrays, (shape[0], n_features), dtype))
        parts[-1].sum_duplicates()
    return sparse.vstack(parts, format="csr")


def write_repeated(path: Path, X: np.ndarray, copies: int) -> None:
    """A .npy file of any length whose exact answer is known: `X`, many times over."""
    header = {"descr": X.dtype.str, "fortran_order": False, "shape": (copies * len(X), X.shape[1])}
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(copies):
            X.tofile(file)


def exact_variances(X: np.ndarray) -> np.ndarray:
    """Every eigenvalue, falling, from two passes in float64."""
    mean = sum(block.sum(axis=0, dtype=np.float64) for block in _blocks(X)) / len(X)
    scatter = sum(centred.T @ centred for centred in (block - mean for block in _blocks(X)))
    return np.linalg.eigvalsh(scatter / (len(X) - 1))[::-1]


class Spectrum:
    """The exact eigenvalues of `copies` of `X`, and two judges of a fitted estimator or its variances."""

    def __init__(self, X: np.ndarray, copies: int = 1) -> None:
        self.exact = exact_variances(X) * (len(X) - 1) / (len(X) - 1 / copies)

    def error(self, answer: Any) -> float | None:
        """The worst error, as a share of the largest eigenvalue."""
        if answer is None:
            return None
        found = _variances(answer)
        return np.abs(found - self.exact[: len(found)]).max() / self.exact[0]

    def own_error(self, answer: Any) -> float:
        """The worst error as a share of its own eigenvalue. All values under 1e-11 of the largest count as equal."""
        found, floor = _variances(answer), 1e-11 * self.exact[0]
        return np.abs(found.clip(floor) / self.exact[: len(found)].clip(floor) - 1).max()


def variance_error(X: np.ndarray, copies: int = 1) -> Callable[[Any], float | None]:
    return Spectrum(X, copies).error


def score_error(X: np.ndarray) -> Callable[[Any], float]:
    """A judge of an estimator and its scores: the worst error in a sample, over the first score's deviation."""

    def error(answer: Any) -> float:
        fitted, scores = answer
        exact = (X[::97].astype(np.float64) - fitted.mean_) @ fitted.components_.T
        return np.abs(scores[::97] - exact).max() / np.sqrt(fitted.explained_variance_[0])

    return error


def _variances(answer: Any) -> np.ndarray:
    variances = getattr(answer, "explained_variance_", answer)
    return np.asarray(variances.get() if hasattr(variances, "get") else variances, np.float64)


def _blocks(X: np.ndarray) -> list[np.ndarray]:
    rows = max(1, BLOCK_VALUES // X.shape[1])
    return [X[start : start + rows] for start in range(0, len(X), rows)]
