"""PCA, the scikit-learn face of the engine."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from bigpca import fitting, passes, storage
from bigpca.arrays import Array
from bigpca.fitted import Fit, FitInfo
from bigpca.options import Options
from bigpca.sources import is_dask, open_source
from bigpca.sources.files import PathLike
from bigpca.summary import Summary


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Exact principal component analysis that reads each row once, wherever it is.

    Parameters
    ----------
    n_components : int, float or None
        The number of axes to keep. A share such as 0.8 keeps the fewest that hold more than that much
        of the variance, and None keeps `min(n_samples, n_features)`.
    whiten : bool
        Scale each score to unit variance. A direction with no variance scores 0.
    center : bool
        Subtract each column's mean.
    scale : bool
        Divide each column by its standard deviation (divisor n - 1), for PCA of the correlation matrix.
    missing : {"error"}
        A NaN, an infinity or a masked value raises an error that says where it is.
    svd_solver : {"auto", "covariance_eigh"}
        "arpack" and "randomized" are taken to mean "auto".
    precision : {"auto", "float64"}
        "auto" uses narrower products for float32 and float16 data when it can show that they are enough.
    backend : {"auto", "numpy", "dask", "cupy", "dask-cupy"}
        Where to compute. "auto" follows the data, and "cupy" streams host data through a GPU. "dask" uses the
        active `Client`, or else Dask's local scheduler, and "dask-cupy" uses the GPUs of its workers.
    memory_limit : int, str or None
        A bound on working memory, such as "2GB". A job that cannot fit is refused before it starts.
    n_jobs : int or None
        The threads that read and multiply. None uses every core. It never changes the result.
    progress : "auto" or bool
        Show progress on work that takes over a second. "auto" does so in a terminal or notebook.
    random_state : int, RandomState or None
        Seeds the start of the iterative eigensolver. None is a fixed seed, so runs repeat.
    copy : bool
        Taken so that calls written for scikit-learn run. The input is never changed.

    Examples
    --------
    >>> import bigpca
    >>> pca = bigpca.PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        center: bool = True,
        scale: bool = False,
        missing: str = "error",
        svd_solver: str = "auto",
        precision: str = "auto",
        backend: str = "auto",
        memory_limit: int | str | None = None,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
        random_state: int | np.random.RandomState | None = None,
        copy: bool = True,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.center = center
        self.scale = scale
        self.missing = missing
        self.svd_solver = svd_solver
        self.precision = precision
        self.backend = backend
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state
        self.copy = copy

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Find the principal axes of `X`, of shape (n_samples, n_features).

        `X` is an array on the host or a GPU, a data frame, a Dask array or frame, .npy files (a path, glob,
        folder or list of them), an iterator of blocks of rows, or a `Summary`. A list may mix summaries, saved
        summaries and saved models with new rows. `sample_weight` holds frequencies: a weight of 3 counts a row
        three times.
        """
        return self._adopt(fitting.fit(X, sample_weight, self._options()))

    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Add rows to the fit. The result is that of one `fit` on all the rows, however they are split."""
        earlier = vars(self).get("_fit")
        if earlier is not None:
            self._check_names(X)
        return self._adopt(fitting.extend(earlier, X, sample_weight, self._options()))

    def fit_transform(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Array:
        """`fit(X)`, then `transform(X)`."""
        if isinstance(X, Iterator | Summary) or (isinstance(X, list | tuple) and Summary in map(type, X)):
            raise TypeError(
                "fit_transform reads its rows twice, which an iterator or a Summary does not allow. "
                "Call fit, and then transform with the rows."
            )
        before = vars(self).copy()
        try:
            return self.fit(X, sample_weight=sample_weight).transform(X)
        except BaseException:
            self.__dict__ = before
            raise

    def transform(self, X: Any) -> Array:
        """The scores of `X`, of shape (n_samples, n_components): lazy or on the GPU if `X` is, or else in NumPy."""
        projection = self._fitted.model.forward(self.whiten)
        self._check_names(X)
        return passes.project(open_source(X), projection, self._options())

    def transform_to(self, X: Any, path: PathLike, *, dtype: Any = None) -> None:
        """Stream the scores of `X` to a .npy file, as `dtype` if it is given, in fixed memory."""
        projection = self._fitted.model.forward(self.whiten)
        self._check_names(X)
        passes.project_to_file(X, path, projection, self._options(), dtype)

    def inverse_transform(self, X: Any) -> Array:
        """The rows, of shape (n_samples, n_features), that have the scores `X` and lie in the kept axes."""
        return passes.project(open_source(X), self._fitted.model.backward(self.whiten), self._options())

    def save(self, path: PathLike) -> None:
        """Write a .npz file that `bigpca.load` reads."""
        fit = self._fitted
        storage.save(replace(fit, options=replace(fit.options, whiten=self.whiten), solved=fit.model), path)

    @property
    def components_(self) -> np.ndarray:
        """The axes, of shape (n_components, n_features). Each one's largest entry is positive."""
        return self._fitted.model.axes.astype(self._fitted.summary.dtype)

    @property
    def explained_variance_(self) -> np.ndarray:
        """The variance along each axis, with divisor n - 1."""
        return self._fitted.model.variances.copy()

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each axis's share of the total variance."""
        return self._fitted.model.ratios

    @property
    def singular_values_(self) -> np.ndarray:
        """The singular values of the centred, scaled data."""
        return np.sqrt(self._fitted.model.variances * (self._fitted.summary.weight - 1))

    @property
    def noise_variance_(self) -> float:
        """The mean variance along the axes that were not kept."""
        model = self._fitted.model
        left_out = min(self.n_samples_, self.n_features_in_) - self.n_components_
        return max(0.0, model.column_variances.sum() - model.variances.sum()) / left_out if left_out else 0.0

    @property
    def mean_(self) -> np.ndarray:
        """What is subtracted from each column: its mean, or 0 with `center=False`."""
        return self._fitted.model.mean.copy()

    @property
    def scale_(self) -> np.ndarray | None:
        """What each column is divided by (1 if it is constant), or None with `scale=False`."""
        return self._fitted.model.scale.copy() if self._fitted.options.scale else None

    @property
    def n_components_(self) -> int:
        return len(self._fitted.model.axes)

    @property
    def n_samples_(self) -> int:
        return self._fitted.summary.count

    @property
    def summary_(self) -> Summary:
        """The `Summary` of all the rows fitted."""
        self._fitted.summary = self._fitted.summary.to_host()
        return self._fitted.summary

    @property
    def fit_info_(self) -> FitInfo:
        """How the fit ran: solver, backend, kernel, precision, passes, rows_dropped and seconds."""
        return self._fitted.info

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def _fitted(self) -> Fit:
        if "_fit" not in vars(self):
            raise NotFittedError("This PCA is not fitted yet. Call fit or partial_fit first.")
        return self._fit

    def _options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.__dataclass_fields__})

    def _adopt(self, fit: Fit) -> Self:
        """Take on a finished fit. Nothing else changes the estimator, so a failed call leaves it as it was."""
        self._fit = fit
        self.n_features_in_ = fit.summary.n_features
        self.__dict__.pop("feature_names_in_", None)
        if fit.summary.columns:
            self.feature_names_in_ = np.array(fit.summary.columns, dtype=object)
        return self

    def _check_names(self, X: Any) -> None:
        """Give arrays and frames scikit-learn's own warnings and errors about column names."""
        if is_dask(X):  # scikit-learn would compute it
            return
        if hasattr(X, "columns") or (hasattr(self, "feature_names_in_") and getattr(X, "ndim", 0) == 2):
            validate_data(self, X, reset=False, skip_check_array=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def restore(fit: Fit) -> PCA:
    """The estimator that holds a loaded fit."""
    return PCA(**vars(fit.options))._adopt(fit)
