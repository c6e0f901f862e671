"""The full solver: `covariance_eigh`, or `gram_eigh` on wide data, and then a pass in its components."""

import numpy as np

from bigpca._util.blas import threads_for
from bigpca.core.model import Model
from bigpca.core.profile import Profile
from bigpca.core.projection import Affine
from bigpca.passes.prepared import Impute
from bigpca.passes.summarize import summarize_in_float64
from bigpca.solvers import gram
from bigpca.solvers.choice import is_wide
from bigpca.solvers.covariance import eigenpairs
from bigpca.solvers.finish import components_to_keep
from bigpca.solvers.problem import Problem
from bigpca.solvers.rotated import ROTATION_NOISE, refined
from bigpca.solvers.scaling import Scaling


def solve(problem: Problem) -> Model:
    runner, options = problem.runner, problem.runner.options
    if is_wide(runner.source):
        return gram.Gram(problem).model(rotate=True)
    problem.summary = summary = summarize_in_float64(runner)
    scaling = Scaling(Profile.of(summary), options)
    d, count = int(scaling.varies.sum()), options.fixed_components or scaling.most
    values, components = eigenpairs(summary, scaling, d, options)
    if d:
        matrix = np.zeros((summary.n_features, d))
        matrix[scaling.varies] = components.T * scaling.factors[scaling.varies, None]
        rotation = Affine(scaling.mean, scaling.mean_low, matrix)
        values, turn = refined(runner, runner.source, Impute(scaling.imputer), rotation, d)
        with threads_for(d**3):
            components = turn @ components
            values[values < ROTATION_NOISE * (components**2 @ scaling.diagonal[scaling.varies])] = 0
        falling = np.argsort(-values, kind="stable")
        values, components = values[falling], components[falling]
    values, components = scaling.completed(values, components, count)
    kept = components_to_keep(values[:count], scaling.diagonal.sum(), summary.weight, options)
    return scaling.model(values[:kept], components[:kept], float(values[kept:].sum()))
