"""Pays for precision only where it is needed: rounded products are checked, and made exact where they are in doubt."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bigpca._util.arrays import device_of, to_host
from bigpca._util.blas import blas_threads
from bigpca._util.devices import namespace_on
from bigpca.backends.base import T
from bigpca.core.error_check import TooCoarseError
from bigpca.core.moments import Moments
from bigpca.core.projection import Affine
from bigpca.core.rounding import Coarseness, Directions
from bigpca.io.base import Source
from bigpca.kernels.base import Kernel
from bigpca.passes.prepared import Prepare
from bigpca.passes.runner import Runner, added
from bigpca.passes.scatter_product import Multiply, plan_product
from bigpca.passes.weak_directions import most_repaired


def precise_enough(
    runner: Runner,
    source: Source,
    coarsest: Coarseness,
    read: Callable[[Coarseness], Moments],
    prepare: Callable[[Moments], Prepare],
    use: Callable[[Moments], T],
) -> T:
    """What `use` makes of the moments that `read` gives, once it no longer finds them too coarse.

    A few directions in doubt are repaired by a thin float64 pass, which has `prepare`'s rows. Otherwise the rows are
    read again in float64.
    """
    moments = read(coarsest)
    while True:
        try:
            return use(moments)
        except TooCoarseError as error:
            if moments.precision == "float64":
                raise
            doubtful = error.directions
        few = most_repaired(len(moments.mean))
        if doubtful and len(doubtful.vectors) <= few and not moments.rounding.repaired:
            plan = plan_product(source, len(doubtful.vectors), "float64", runner.resources)
            task = exact_product(plan.kernel, moments, doubtful, prepare(moments))
            moments = repaired(moments, doubtful, runner.reduce("Repairing", task, added, plan, source))
        else:
            del moments
            moments = read("float64")


def exact_product(kernel: Kernel, moments: Moments, directions: Directions, prepare: Prepare) -> Multiply:
    """The task that multiplies the scatter matrix of these moments' rows by `directions`."""
    mean, mean_low, squares = map(to_host, (moments.mean, moments.mean_low, moments.scatter.diagonal()))
    off_centre = moments.weight * mean**2 > 64 * squares
    return Multiply(kernel, Affine(mean, mean_low, np.ascontiguousarray(directions.vectors.T)), off_centre, prepare)


def repaired(moments: Moments, directions: Directions, product: np.ndarray | None) -> Moments:
    """The moments whose scatter matrix and mean give exactly `product` in `directions`, and are as before across them.

    The mean was summed in float32, and its error enters the scatter in a merge and with `center=False`.
    """
    with namespace_on(device_of(moments.scatter)) as xp, blas_threads(1):
        vectors, duals = (xp.asarray(part.T) for part in directions)
        exact = xp.asarray(product)
        low = moments.mean_low + duals @ exact[-1] / moments.weight
        mean = moments.mean + low
        low += moments.mean - mean
        error = exact[:-1] - moments.scatter @ vectors
        error -= duals @ (vectors.T @ error) / 2
        scatter = xp.concatenate([error, duals], axis=1) @ xp.concatenate([duals, error], axis=1).T
        scatter += moments.scatter
    rounding = replace(moments.rounding, repaired=directions)
    return replace(moments, mean=mean, mean_low=low, scatter=scatter, rounding=rounding)
