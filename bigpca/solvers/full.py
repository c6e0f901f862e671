"""The full solver for tall data: `covariance_eigh`, and then a pass in its axes."""

from dataclasses import dataclass

import numpy as np

from bigpca.core.block import Block
from bigpca.core.model import Model
from bigpca.core.projection import Affine
from bigpca.core.summary import Summary
from bigpca.kernels.base import Spread
from bigpca.passes.runner import Runner
from bigpca.solvers.covariance import eigenpairs
from bigpca.solvers.finish import axes_to_keep
from bigpca.solvers.linalg.algebra import threads_for
from bigpca.solvers.profile import Mender, Profile
from bigpca.solvers.rotated import ROTATION_NOISE, refined
from bigpca.solvers.scaling import Scaling


def solve(runner: Runner, summary: Summary) -> Model:
    """`summary` is that of the runner's rows, in float64."""
    options = runner.options
    scaling = Scaling(Profile.of(summary), options)
    d, count = int(scaling.varies.sum()), options.n_axes or scaling.most
    values, axes = eigenpairs(summary, scaling, d, options)
    if d:
        matrix = np.zeros((summary.n_features, d))
        matrix[scaling.varies] = axes.T * scaling.factors[scaling.varies, None]
        rotation = Affine(scaling.mean, scaling.mean_low, matrix)
        values, turn = refined(runner, runner.source, Mend(scaling.profile.mender), rotation, d)
        with threads_for(d**3):
            axes = turn @ axes
            values[values < ROTATION_NOISE * (axes**2 @ scaling.diagonal[scaling.varies])] = 0
        falling = np.argsort(-values, kind="stable")
        values, axes = values[falling], axes[falling]
    values, axes = scaling.completed(values, axes, count)
    kept = axes_to_keep(values[:count], scaling.diagonal.sum(), summary.weight, options)
    return scaling.model(values[:kept], axes[:kept], float(values[kept:].sum()))


@dataclass(frozen=True)
class Mend:
    mender: Mender

    def __call__(self, block: Block, first_row: int, spread: Spread) -> Block:
        return self.mender(block)
