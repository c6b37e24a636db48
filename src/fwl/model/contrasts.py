"""How the levels of a categorical variable become columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from fwl.data.raw import kind_of, sort_order
from fwl.errors import FwlError, listing
from fwl.model.chunk import Levels
from fwl.model.values import looks_numeric, run_code
from fwl.model.variable import Variable

# One level's indicator, or a value for every level.
Contrast = int | np.ndarray


def contrasts_of(variable: Variable, levels: Levels, reduced: bool) -> list[tuple[str, Contrast]]:
    """The suffix and the values of each column. By default the base is the first level in use."""
    labels, order = levels.names(), sort_order(levels.labels[0]).tolist()
    if variable.code is not None:
        labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
    if variable.contrasts is None and kind_of(levels.labels[0]) == "text":
        _refuse_numbers_as_text(variable, labels)
    if variable.contrasts in (None, "_options()"):
        if reduced and len(order) == 1:
            # Kept as a constant column, so that the term is reported as unidentified and does not just vanish.
            return [(f"[{labels[0]}]", 0)]
        return [(f"[{'T.' * reduced}{labels[code]}]", code) for code in order[reduced:]]
    args, keywords = run_code(variable, variable.contrasts)
    try:
        return _custom(labels, order, reduced, *args, **keywords)
    except (TypeError, ValueError) as error:
        raise FwlError(f"Cannot evaluate '{variable.name}': {error}") from error


def _custom(
    labels: list[Any], order: list[int], reduced: bool, contrasts: Any = None, *, levels: Any = None
) -> list[tuple[str, Contrast]]:
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

    if levels is not None:
        codes = {label: code for code, label in enumerate(labels)}
        unlisted = codes.keys() - set(levels)
        if unlisted:
            raise ValueError(f"levels= leaves out {listing(sorted(unlisted))}.")
        order = [codes[label] for label in levels if label in codes]
    contrasts = TreatmentContrasts() if contrasts is None else contrasts() if isinstance(contrasts, type) else contrasts
    contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
    matrix = contrasts.get_coding_matrix([labels[code] for code in order], reduced_rank=reduced)
    pattern = contrasts.get_factor_format([labels[code] for code in order], reduced_rank=reduced)
    by_code = matrix.to_numpy(float)[np.argsort(order)]
    return [(pattern.format(name="", field=name), by_code[:, j].copy()) for j, name in enumerate(matrix.columns)]


def _refuse_numbers_as_text(variable: Variable, labels: list[Any]) -> None:
    words = [label for label in labels if not looks_numeric(label)]
    few_codes = len(labels) <= 20 and all(str(label).isdigit() for label in labels)
    if 2 * len(words) < len(labels) and not few_codes:
        stray = f", with {listing(words, 3)} among them" if words else ""
        raise FwlError(
            f"'{variable.name}' holds numbers stored as text{stray}. Convert it to numbers, or write "
            f"C({variable.name}) if its {len(labels):,} values are categories."
        )
