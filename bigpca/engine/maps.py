"""What a model can make of rows, under the options `whiten` and `missing`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from bigpca.core import maps
from bigpca.core.model import Model
from bigpca.core.projection import Projection
from bigpca.engine.steps import undoing
from bigpca.options import Options

Map: TypeAlias = Callable[[Model, Options], Projection]


def projection_of(model: Model, kind: Map, options: Options) -> Projection:
    """`kind(model, options)`, worked out once."""
    key = kind, options.whiten, options.missing
    return model.cache.get(key) or model.cache.setdefault(key, kind(model, options))


def scores(model: Model, options: Options) -> Projection:
    return maps.forward(model, options.whiten, options.missing)


def rows(model: Model, options: Options) -> Projection:
    """From scores, with the steps undone that can be."""
    return replace(maps.backward(model, options.whiten, options.missing), after=undoing(model.preparation))


def t2(model: Model, options: Options) -> Projection:
    return maps.hotelling_t2(model, options.missing)


def q(model: Model, options: Options) -> Projection:
    return maps.reconstruction_error(model, options.missing)


def log_likelihood(model: Model, options: Options) -> Projection:
    return maps.log_likelihood(model, options.missing)


def t2_by_feature(model: Model, options: Options) -> Projection:
    return replace(t2(model, options), by_feature=True)


def q_by_feature(model: Model, options: Options) -> Projection:
    return replace(q(model, options), by_feature=True)
