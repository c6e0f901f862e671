"""Preparation steps, for `PCA(steps=[...])`. They run in order on each block as it is read, before centring."""

from bigpca.steps.anomalies import Anomalies
from bigpca.steps.binomial import Binomial
from bigpca.steps.keep import Keep
from bigpca.steps.log1p import Log1p
from bigpca.steps.standardize import Standardize
from bigpca.steps.total import Total
from bigpca.steps.unit import Unit
from bigpca.steps.variable import Variable

__all__ = ["Anomalies", "Binomial", "Keep", "Log1p", "Standardize", "Total", "Unit", "Variable"]
