"""`Residualizer`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pandas.api.types import infer_dtype

from fwl.api.projection import Projection
from fwl.checks import described, name_list, require_extra
from fwl.data.frames import is_dask_frame, is_query, library_of
from fwl.data.read.file import File
from fwl.data.sources.opening import column_names
from fwl.errors import FwlError
from fwl.models.panel import parse_partialling

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, validate_data

    _BASES: tuple[type, ...] = (TransformerMixin, BaseEstimator)
except ImportError:  # the class must still be there, for help(fwl) and `from fwl import *`
    _BASES = ()

# Columns by name or by position.
Chosen = str | int | Iterable[str | int] | None


class Residualizer(*_BASES):  # type: ignore[misc]
    """A scikit-learn transformer that gives columns net of controls and absorbed effects. It needs `fwl[ml]`.

    All is learnt in `fit`, so in a cross-validated pipeline no held-out row has a part in the projection. A row with
    a level that `fit` has not seen gets NaN. The columns of an array are called x0, x1 and so on.

    Args:
        columns: The columns to residualize, by name or position, which are the output. By default all those that the
            other arguments do not use.
        controls: A formula string, or a list of names or positions.
        absorb: Absorbed effects, as right of a formula's bar, or a list of names or positions.
        weights: The column of X that holds the weights, or code such as `"np.sqrt(cap)"`.
        by: A column, or several: each of its groups gets a projection of its own.
        threads: How many threads to use; by default one per core.

    Attributes:
        projection_: The `FittedProjection`, which can be saved.
        n_features_in_: The number of columns of X.
        feature_names_in_: Their names, if X was a frame.
    """

    def __init__(
        self,
        columns: Chosen = None,
        *,
        controls: Chosen = None,
        absorb: Chosen = None,
        weights: str | int | None = None,
        by: Chosen = None,
        threads: int | None = None,
    ) -> None:
        if not _BASES:
            require_extra("ml", needed_by="Residualizer")
        self.columns = columns
        self.controls = controls
        self.absorb = absorb
        self.weights = weights
        self.by = by
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Residualizer:
        """Fit the projection on the rows of a frame or an array. `y` is not used."""
        data = self._as_data(X, reset=True)
        names = self._input_names()
        model = {name: _by_name(getattr(self, name), names) for name in ("controls", "absorb", "weights", "by")}
        columns = _by_name(self.columns, names)
        if columns is None:
            used = parse_partialling(data, **model, min_size=None).columns
            columns = [name for name in names if name not in used]
        self.projection_ = Projection(data, **model, threads=self.threads).fit(name_list(columns, "columns"))
        return self

    def transform(self, X: Any) -> Any:
        """The residuals: an array, or the frame that `set_output` has asked for."""
        check_is_fitted(self, "projection_")
        (columns,) = self.projection_.batches(self._as_data(X, reset=False), threads=self.threads)
        return np.array(list(columns.values())).T

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """The names of the residualized columns, as `input_features` calls them if it is given."""
        check_is_fitted(self, "projection_")
        own = self._input_names()
        given = own if input_features is None else list(input_features)
        # scikit-learn's own checks look for these words.
        if hasattr(self, "feature_names_in_") and given != own:
            raise FwlError("input_features is not equal to feature_names_in_")
        if len(given) != len(own):
            raise FwlError(f"input_features should have length equal to number of features ({len(own)})")
        renamed = dict(zip(own, given, strict=True))
        return np.array([renamed.get(name, name) for name in self.projection_.columns], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _input_names(self) -> list[str]:
        unnamed = [f"x{position}" for position in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", unnamed))

    def _as_data(self, X: Any, *, reset: bool) -> Any:
        """X as fwl takes it, under the names that its columns had in `fit`."""
        if is_query(X) or is_dask_frame(X) or isinstance(X, str | os.PathLike | File):
            raise FwlError(
                f"Residualizer takes a frame or an array in memory, not {described(X)}. Load the rows first, or use "
                "fwl.Projection(data, ...).fit(columns), which takes any data."
            )
        is_frame = library_of(X) != "dict" and len(X.shape) == 2
        if is_frame:
            validate_data(self, X, reset=reset, skip_check_array=True)
            if column_names(X, {})[: X.shape[1]] == self._input_names():
                return X
            columns = [X.iloc[:, j] for j in range(X.shape[1])] if hasattr(X, "iloc") else list(_columns_of(X))
        else:
            array = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            columns = list(map(_of_one_kind, array.T))
        return dict(zip(self._input_names(), columns, strict=True))


def _of_one_kind(column: np.ndarray) -> np.ndarray:
    """A column of an array, in which objects are all ids of one type, as after a ColumnTransformer, or numbers."""
    if column.dtype == object and infer_dtype(column).startswith("mixed"):
        with suppress(ValueError):  # text among numbers is judged by its use, as in a frame
            return column.astype(float)
    return column


def _columns_of(frame: Any) -> Iterable[Any]:
    return frame.get_columns() if library_of(frame) == "polars" else frame.columns


def _by_name(chosen: Any, names: list[str]) -> Any:
    """An argument with each position replaced by that column's name."""
    if isinstance(chosen, int | np.integer) and not isinstance(chosen, bool):
        if not -len(names) <= chosen < len(names):
            raise FwlError(f"There is no column at position {chosen}: X has {len(names)}.")
        return names[chosen]
    if isinstance(chosen, list | tuple | range) or (isinstance(chosen, np.ndarray) and chosen.ndim == 1):
        return [_by_name(one, names) for one in chosen]
    return chosen
