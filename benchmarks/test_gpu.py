"""One GPU: data that is already on it, and data streamed from the host."""

import numpy as np
import pytest

import bigpca
from benchmarks.rivals import fit_in_batches, optional
from bigpca._util.devices import describe, require_cupy

K = 16
ON_DEVICE = [  # type, rows, columns, order, and the target against CuPy
    ("float32", 2_000_000, 128, "C", 2),
    ("float32", 1_000_000, 768, "C", 2),
    ("float32", 250_000, 4096, "C", 2),
    ("float32", 20_000_003, 7, "C", 1),
    ("float32", 3_000_001, 100, "F", 1),
    ("float32", 700_001, 777, "C", 1),
    ("float32", 20_000, 50, "C", 1),
    ("float16", 2_000_000, 1024, "C", 1),
    ("uint8", 2_000_000, 784, "C", 1),
    ("float64", 2_000_000, 128, "C", 1),
    ("float64", 500_000, 768, "C", 1),
    ("float64", 125_000, 4096, "C", 1),
]


@pytest.fixture
def cupy(race):
    try:
        cupy = require_cupy()
    except (ImportError, RuntimeError) as error:
        pytest.skip(str(error))
    race.note(gpu=describe())
    yield cupy
    cupy.get_default_memory_pool().free_all_blocks()


def make_data(cupy, n, d, dtype="float32", order="C"):
    """The rows of `benchmarks.data.make_data`, drawn on the GPU."""
    rng, working = cupy.random.default_rng(0), np.promote_types(dtype, np.float32)
    axes = cupy.linalg.qr(rng.standard_normal((d, d), dtype=working))[0]
    X = rng.standard_normal((n, d), dtype=working) @ (axes / cupy.sqrt(cupy.arange(1, d + 1, dtype=working))[:, None])
    X = (128 + X * (32 / X[:1000].std())).clip(0, 255) if dtype == "uint8" else X + 1
    return X.astype(dtype, order=order, copy=False)


def cupy_fit(cupy, X, dtype=None):
    """Centre, gemm and eigh in the input's type. The mean is a product, since `X.mean(axis=0)` is slower."""
    X = X.astype(dtype or np.promote_types(X.dtype, np.float32), copy=False)
    centred = X - cupy.ones(len(X), X.dtype) @ X / len(X)
    return cupy.linalg.eigh(centred.T @ centred / (len(X) - 1))[0][::-1][:K].get()


def torch_fit(X, k):
    if not (pca_lowrank := optional("torch", "pca_lowrank")) or X.dtype not in ("float32", "float64"):
        return None
    tensor = optional("torch", "from_dlpack")(X)
    return lambda: (pca_lowrank(tensor, q=k)[1] ** 2 / (len(X) - 1)).cpu().numpy()


def cuml_fit(X, k):
    PCA = optional("cuml", "PCA")
    return (lambda: PCA(n_components=k).fit(X)) if PCA and X.dtype in ("float32", "float64") else None


def note_device_use(race, cupy, call, X, seconds):
    """The device memory that a call takes, and its speed as a share of the rate at which the GPU copies `X`."""
    from cupyx.profiler import benchmark

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        call()
    one_read = np.median(benchmark(lambda: X.copy(order="K"), n_repeat=3, n_warmup=1).gpu_times) / 2
    race.note(GPU_MB=pool.total_bytes() / 1e6, of_read_limit=f"{one_read / seconds:.0%}")


def variance_error(cupy, X):
    exact = cupy_fit(cupy, X, np.float64)

    def error(answer):
        if answer is None:
            return None
        variances = cupy.asnumpy(getattr(answer, "explained_variance_", answer))
        return np.abs(variances - exact[: len(variances)]).max() / exact[0]

    return error


@pytest.mark.parametrize(
    ("dtype", "n", "d", "order", "target"), ON_DEVICE, ids=[f"{t}-{n}x{d}-{o}" for t, n, d, o, _ in ON_DEVICE]
)
def test_gpu_fit(race, size, cupy, dtype, n, d, order, target):
    X, k = make_data(cupy, size.rows(n), d, dtype, order), min(K, d // 2)
    rivals = {"CuPy": lambda: cupy_fit(cupy, X), "torch.pca_lowrank": torch_fit(X, k), "cuML": cuml_fit(X, k)}
    ours = race(
        lambda: bigpca.PCA(k).fit(X),
        rivals,
        error=variance_error(cupy, X),
        targets={"CuPy": target},
        sync=cupy.cuda.Device().synchronize,
    )["bigpca"]
    assert ours.error < (1e-5 if dtype in ("float16", "float32") else 1e-12)
    info = bigpca.PCA(k).fit(X).fit_info_
    race.note(precision=info.precision, passes=info.passes)
    note_device_use(race, cupy, lambda: bigpca.PCA(k).fit(X), X, ours.seconds)


def test_gpu_partial_fit(race, size, cupy):
    X = make_data(cupy, size.rows(1_000_000), 768)
    race(
        lambda: fit_in_batches(bigpca.PCA(K), cupy.array_split(X, 10)),
        {"CuPy": lambda: cupy_fit(cupy, X)},
        error=variance_error(cupy, X),
        sync=cupy.cuda.Device().synchronize,
    )


@pytest.mark.parametrize(("n", "d"), [(2_000_000, 128), (1_000_000, 768)])
def test_gpu_transform(race, size, cupy, n, d):
    X = make_data(cupy, size.rows(n), d)
    pca = bigpca.PCA(32).fit(X)
    mean, axes = cupy.asarray(pca.mean_, np.float32), cupy.asarray(pca.components_.T)
    exact = (X[:500] - cupy.asarray(pca.mean_)) @ axes
    ours = race(
        lambda: pca.transform(X),
        {"CuPy": lambda: (X - mean) @ axes},
        error=lambda scores: abs(scores[:500] - exact).max() / abs(exact).max(),
        targets={"CuPy": 1},
        sync=cupy.cuda.Device().synchronize,
    )["bigpca"]
    assert ours.error < 1e-5
    note_device_use(race, cupy, lambda: pca.transform(X), X, ours.seconds)


@pytest.mark.parametrize(
    ("call", "container", "n", "d"),
    [
        ("fit", "array", 16_000_000, 128),
        ("fit", "array", 2_500_000, 768),
        ("fit", "array", 500_000, 4096),
        ("fit", "npy", 2_500_000, 768),
        ("transform", "array", 2_500_000, 768),
    ],
)
def test_gpu_from_host(race, size, cupy, tmp_path, call, container, n, d):
    """The rows are in ordinary memory or a cached file. The rival only copies the same bytes from pinned memory."""
    import cupyx

    on_device = make_data(cupy, size.rows(n), d)
    pinned = on_device.get(out=cupyx.empty_pinned(on_device.shape, on_device.dtype))
    X = pinned.copy() if container == "array" else tmp_path / "rows.npy"
    if container == "npy":
        np.save(X, pinned)
    pca = bigpca.PCA(K, backend="cupy").fit(X)
    ours = race(
        lambda: getattr(pca, call)(X),
        {"pinned copy": lambda: on_device.set(pinned)},
        error=variance_error(cupy, on_device) if call == "fit" else lambda scores: None,
        targets={"pinned copy": 0.85},
        sync=cupy.cuda.Device().synchronize,
    )["bigpca"]
    race.note(GB_per_s=pinned.nbytes / ours.seconds / 1e9)
    (tmp_path / "rows.npy").unlink(missing_ok=True)
