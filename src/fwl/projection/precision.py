"""What the noise rule of `linalg.noise` needs to know of a model's columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fwl.columns.column import Column
from fwl.linalg.noise import Precision, add_rounding, double_noise, largest_noise


def noise_of(
    columns: Sequence[Column],
    triangles: np.ndarray,
    beyond: np.ndarray,
    *,
    regressors: int,
    sizes: np.ndarray,
    spreads: np.ndarray,
    swept: bool,
    from_effects: np.ndarray | None = None,
) -> np.ndarray:
    """The noise of each column in each of a stack of regressions. `linalg.noise.add_rounding` has the arguments."""
    noise = double_noise(sizes, spreads, swept=swept)
    if from_effects is None and not any(column.single_precision for column in columns):
        return noise
    return add_rounding(
        noise,
        triangles,
        beyond,
        regressors=regressors,
        sizes=sizes,
        spreads=spreads,
        precision=_precision_of(columns),
        from_effects=np.zeros(noise.shape) if from_effects is None else from_effects,
    )


def noise_bounds(columns: Sequence[Column]) -> np.ndarray:
    """The most noise that each column can have or pass on, as a share of its size, if nothing is swept."""
    return largest_noise(np.array([column.single_precision for column in columns], bool))


def stored_names(column: Column) -> list[str]:
    """The numeric columns of the data that a column is made from."""
    return [name for variable, _ in column.numbers for name in variable.columns]


def _precision_of(columns: Sequence[Column]) -> Precision:
    first_reader: dict[str, int] = {}
    sources = []
    for position, column in enumerate(columns):
        readers = [first_reader.setdefault(name, position) for name in stored_names(column)]
        sources.append(max(readers, default=position))
    return Precision(
        single=np.array([column.single_precision for column in columns], bool),
        face_value=np.array([column.at_face_value for column in columns], bool),
        source=np.array(sources),
    )
