"""Data that strains reduced-precision arithmetic. Each maker takes `(rng, n_rows, n_features)`."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

Maker = Callable[[Generator, int, int], np.ndarray]

DISTRIBUTIONS: dict[str, Maker] = {}
"""Makers of C-ordered float32 arrays, by name."""


def distribution(make: Maker) -> Maker:
    def make_float32(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
        return np.ascontiguousarray(make(rng, n_rows, n_features), np.float32)

    DISTRIBUTIONS[make.__name__] = make_float32
    return make_float32


def with_spectrum(rng: Generator, n_rows: int, variances: np.ndarray) -> np.ndarray:
    """Gaussian rows that have these variances along random axes."""
    axes = np.linalg.qr(rng.standard_normal((len(variances), len(variances))))[0]
    mixing = (np.sqrt(variances)[:, None] * axes).astype(np.float32)
    return rng.standard_normal((n_rows, len(variances)), np.float32) @ mixing


def repeating(rows: np.ndarray, n_rows: int) -> np.ndarray:
    return rows[np.arange(n_rows) % len(rows)]


@distribution
def power_law(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return with_spectrum(rng, n_rows, 1 / np.arange(1, n_features + 1))


@distribution
def power_law_plus_one(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return power_law(rng, n_rows, n_features) + 1


@distribution
def steep_spectrum(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return with_spectrum(rng, n_rows, np.geomspace(1, 1e-8, n_features))


@distribution
def large_mean(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return power_law(rng, n_rows, n_features) + 1e4


@distribution
def binary(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return rng.random((n_rows, n_features)) < rng.uniform(0.02, 0.5, n_features)


@distribution
def two_rows_alternating(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return repeating(rng.standard_normal((2, n_features)), n_rows)


@distribution
def eight_rows_repeating(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return repeating(rng.standard_normal((8, n_features)), n_rows)


@distribution
def cauchy(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return rng.standard_cauchy((n_rows, n_features))


@distribution
def log_normal(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return rng.lognormal(0, 2, (n_rows, n_features))


@distribution
def one_huge_row(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    rows = power_law(rng, n_rows, n_features)
    rows[rng.integers(n_rows)] *= 1e4
    return rows


@distribution
def log_counts(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return np.log1p(rng.poisson(rng.lognormal(-1, 1.5, n_features), (n_rows, n_features)))


@distribution
def random_walk(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    return rng.standard_normal((n_rows, n_features)).cumsum(axis=0)


@distribution
def rank_five(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Small whole numbers, so that the rank is still exact in float32."""
    return rng.integers(-20, 21, (n_rows, 5)).astype(float) @ rng.integers(-9, 10, (5, n_features))


@distribution
def whitened(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    rows = rng.standard_normal((n_rows, n_features))
    rows -= rows.mean(axis=0)
    variances, axes = np.linalg.eigh(rows.T @ rows / (n_rows - 1))
    return rows @ (axes / np.sqrt(variances))


@distribution
def quiet_with_burst(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    rows = 1e-3 * rng.standard_normal((n_rows, n_features))
    start = rng.integers(max(n_rows - 200, 1))
    rows[start : start + 200] *= 1e3
    return rows


@distribution
def period_seven(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    """Three loud columns repeat every seven rows."""
    rows = 1e-2 * power_law(rng, n_rows, n_features)
    loud = min(3, n_features)
    rows[:, :loud] = repeating(rng.standard_normal((7, loud)), n_rows)
    return rows


@distribution
def sentinel_first_row(rng: Generator, n_rows: int, n_features: int) -> np.ndarray:
    rows = power_law(rng, n_rows, n_features)
    rows[0] = -9999
    return rows
