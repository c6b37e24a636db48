"""Random designs in which separation is common, and a linear programme on written-out dummies that finds it."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import fwl
from fwl.errors import NotEstimable


def separated_by_programme(matrix, y, binary):
    """The most rows that a combination of the columns can move towards their bounds."""
    at_bound = (y == 0) | binary
    count = int(at_bound.sum())
    towards = sparse.csr_array(matrix[at_bound] * np.where(y[at_bound] > 0, 1.0, -1.0)[:, None])
    inside = sparse.hstack([sparse.csr_array(matrix[~at_bound]), sparse.csr_array((len(y) - count, count))])
    found = linprog(
        np.r_[np.zeros(matrix.shape[1]), -np.ones(count)],
        A_ub=sparse.hstack([-towards, sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        A_eq=inside,
        b_eq=np.zeros(len(y) - count),
        bounds=[(None, None)] * matrix.shape[1] + [(0, 1)] * count,
    )
    assert found.status == 0, found.message
    separated = np.zeros(len(y), bool)
    separated[at_bound] = found.x[matrix.shape[1] :] > 0.5
    return separated


def random_design(seed, binary, most_rows=120):
    """A formula, a frame with badly scaled regressors, and the design written out with well scaled ones."""
    rng = np.random.default_rng([seed, binary])
    rows = int(rng.integers(12, most_rows))
    frame, columns, effects = pd.DataFrame(index=range(rows)), [np.ones(rows)], []
    for name in "ghk"[: rng.integers(0, 4)]:
        frame[name] = rng.integers(0, rng.integers(2, max(3, rows // 6)), rows)
        dummies = pd.get_dummies(frame[name]).to_numpy(float).T
        kind = rng.choice(["plain", "slopes", "only slopes"], p=[0.75, 0.2, 0.05])
        slope = rng.integers(-2, 4, rows).astype(float)
        frame[f"t{name}"] = slope * 10.0 ** rng.integers(-6, 7)
        columns += [*(dummies if kind != "only slopes" else []), *(dummies * slope if kind != "plain" else [])]
        effects.append({"plain": name, "slopes": f"{name}[t{name}]", "only slopes": f"{name}[[t{name}]]"}[kind])
    y = (rng.random(rows) < rng.uniform(0.15, 0.7)) * (1.0 if binary else rng.integers(1, 6, rows))
    regressors = [rng.normal(size=rows).round(3)]
    for _ in range(rng.integers(0, 4)):
        towards = np.where(y > 0, float(binary), -1.0) * (rng.random(rows) < 0.2) * rng.integers(1, 9, rows)
        hidden = towards + regressors[-1] + columns[rng.integers(len(columns))]
        nearly = hidden + 0.01 * (np.arange(rows) == rng.integers(rows)) * rng.choice([-1, 1])
        choices = [rng.random(rows) < 0.08, rng.integers(0, 3, rows), hidden, nearly, rng.normal(size=rows) + 2 * y]
        regressors.append(choices[rng.integers(len(choices))].astype(float))
    for j, values in enumerate(regressors):
        frame[f"x{j}"] = (values + rng.choice([0, 0, 1000])) * 10.0 ** rng.integers(-9, 10)
    frame["y"] = y
    formula = "y ~ " + " + ".join(f"x{j}" for j in range(len(regressors)))
    return formula + (" | " + " + ".join(effects) if effects else ""), frame, np.column_stack(columns + regressors)


def plain_fit(family, formula, frame, **options):
    """Maximum likelihood with no correction."""
    return getattr(fwl, family)(formula, frame, **options, **({} if family == "poisson" else {"correction": "none"}))


def verdict_on(family, seed):
    """How much of a random design is separated, if a fit agrees with the programme; else what went wrong."""
    binary = family != "poisson"
    formula, frame, matrix = random_design(seed, binary)
    expected = separated_by_programme(matrix, frame.y.to_numpy(), binary)
    try:
        found = plain_fit(family, formula, frame).separated
    except NotEstimable as error:
        left = matrix[~expected]
        is_saturated = not len(left) or np.linalg.matrix_rank(left) == len(left)
        return "nothing left" if is_saturated else f"seed {seed}: {error}"
    if (found != expected).any():
        return f"seed {seed}: {found.sum()} rows, not {expected.sum()}"
    return "some" if expected.any() else "none"
