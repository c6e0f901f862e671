"""Checks against the real CuPy wheel that need no GPU: each call that the double takes is one that CuPy has."""

import ast
import inspect
import re
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from tests import cupy_double as double
from tests.cupy_double import arrays, cublas, streams

pytestmark = [pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy"), pytest.mark.filterwarnings("ignore")]
METHODS = {
    "cupy.ndarray.get": arrays.ndarray.get,
    "cupy.ndarray.set": arrays.ndarray.set,
    "cupy.cuda.Stream.record": streams.Stream.record,
    "cupy.cuda.Stream.synchronize": streams.Stream.synchronize,
    "cupy.cuda.Stream.wait_event": streams.Stream.wait_event,
    "cupy.cuda.Event.record": streams.Event.record,
    "cupy.cuda.Event.synchronize": streams.Event.synchronize,
    "cupy.cuda.Device.synchronize": None,
    "cupy.cuda.MemoryPool.free_bytes": None,
    "cupy.cuda.MemoryPool.get_limit": None,
    "cupy.cuda.MemoryPool.used_bytes": None,
}


def members(holder, path):
    for name, member in vars(holder).items():
        if isinstance(member, ModuleType | SimpleNamespace):
            yield from members(member, f"{path}.{name}")
        elif not name.startswith("_"):
            yield f"{path}.{name}", member


def real_parameters(path):
    """The parameter names of something in CuPy, or None where the wheel does not record them."""
    import cupy
    import cupyx

    top, *names = path.split(".")
    if names[0] == "cublas":  # importing it needs the cuBLAS library
        module = ast.parse(Path(cupy.__file__).with_name("cublas.py").read_text())
        [function] = [node for node in module.body if getattr(node, "name", None) == names[1]]
        return [parameter.arg for parameter in function.args.args]
    found = {"cupy": cupy, "cupyx": cupyx}[top]
    for name in names:
        found = getattr(found, name)
    if inspect.isfunction(found):
        return list(inspect.signature(found).parameters)
    embedded = re.match(rf"[\w.]*{names[-1]}\((.*)\)", found.__doc__ or "")  # Cython's first line
    return embedded and re.findall(r"(\w+)(?:: \w+)?(?: ?=[^,]*)?(?:, |$)", embedded[1])


STAND_INS = {
    **dict(members(double.modules()["cupy"], "cupy")),
    **dict(members(double.modules()["cupyx"], "cupyx")),
    **METHODS,
}


@pytest.mark.parametrize("path", STAND_INS)
def test_the_double_takes_only_what_cupy_takes(path):
    """The backend's tests pass on the double, so each call that it makes is one that CuPy has."""
    real, stand_in = real_parameters(path), STAND_INS[path]
    if real is None or stand_in is None or stand_in in (arrays.ndarray, arrays.OutOfMemoryError):
        return
    parameters = inspect.signature(stand_in).parameters.values()
    named = [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    assert [name for name in real if name in named] == named


def test_the_private_binding_of_cublas_is_as_the_double_has_it():
    """Importing it needs the cuBLAS library, so its signatures are read from the file."""
    [file] = Path(find_spec("cupy_backends").origin).parent.glob("cuda/libs/cublas.*")
    for function in (cublas.gemmStridedBatchedEx, cublas.gemmEx):
        real = re.search(rb"\b%s\((intptr_t handle.*?)\)" % function.__name__.encode(), file.read_bytes())[1].decode()
        assert [parameter.split()[-1] for parameter in real.split(",")] == list(inspect.signature(function).parameters)
