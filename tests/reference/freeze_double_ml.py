"""Write double_ml.json: estimates and errors from DoubleML, on given folds and with the same learners.

cd tests && python -m reference.freeze_double_ml
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

CONTROLS = ["a", "b", "c", "e"]
NEIGHBOURS = make_pipeline(StandardScaler(), KNeighborsRegressor(15))
TREE = DecisionTreeRegressor(max_depth=3, min_samples_leaf=20, random_state=0)
LOGIT = LogisticRegression(solver="newton-cholesky", tol=1e-12)
# Each case's learners by column (outcome, term, instrument), its columns of folds, and its cluster.
CASES = {
    "least squares": ({"y": "ols", "d": "ols"}, ["f0"], None),
    "a lasso and a tree": ({"y": Lasso(0.05, tol=1e-12), "d": TREE}, ["f0"], None),
    "a classifier": ({"y": NEIGHBOURS, "t": LOGIT}, ["f0"], None),
    "three repeats": ({"y": NEIGHBOURS, "d": TREE}, ["f0", "f1", "f2"], None),
    "two repeats": ({"y": "ols", "d": NEIGHBOURS}, ["f1", "f2"], None),
    "an instrument": ({"y": TREE, "d": NEIGHBOURS, "z": "ols"}, ["f0"], None),
    "an instrument and repeats": ({"y": NEIGHBOURS, "d": "ols", "z": TREE}, ["f0", "f1", "f2"], None),
    "clusters": ({"y": NEIGHBOURS, "d": "ols"}, ["by_g"], "g"),
}


def confounded(rows=400, seed=17):
    """Controls that move the outcome y, the treatments d and t and the instrument z; 40 clusters; and some folds."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)) * [1, 2, 0.5, 1] + [0, 3, 0, -1], columns=CONTROLS)
    frame["g"], frame["h"], frame["w"] = rng.integers(0, 40, rows), rng.integers(0, 9, rows), rng.uniform(1, 3, rows)
    frame["z"] = 0.5 * frame.a + rng.normal(size=rows)
    frame["d"] = np.sin(frame.a) + 0.3 * frame.b + frame.z + np.cos(frame.g) + rng.normal(size=rows)
    frame["t"] = (frame.a + rng.logistic(size=rows) > 0).astype(int)
    frame["y"] = 0.5 * frame.d + frame.t + frame.a**2 + frame.c + np.sin(frame.g) + rng.normal(size=rows)
    return frame.assign(by_g=frame.g % 5, **{f"f{i}": rng.permutation(rows) % 5 for i in range(3)})


def main():
    import doubleml

    frame, cases = confounded(), {}
    for name, (learners, folds, cluster) in CASES.items():
        y, d, *z = learners
        on_y, on_d, *on_z = (LinearRegression() if one == "ols" else one for one in learners.values())
        data = doubleml.DoubleMLData(frame, y, d, CONTROLS, z_cols=z or None, cluster_cols=cluster)
        if z:
            model = doubleml.DoubleMLPLIV(data, ml_l=on_y, ml_m=on_z[0], ml_r=on_d, draw_sample_splitting=False)
        else:
            model = doubleml.DoubleMLPLR(data, ml_l=on_y, ml_m=on_d, draw_sample_splitting=False)
        rows = [[(np.flatnonzero(frame[f] != k), np.flatnonzero(frame[f] == k)) for k in range(5)] for f in folds]
        clusters = [[([np.unique(frame.g[train])], [np.unique(frame.g[test])]) for train, test in rows[0]]]
        model.set_sample_splitting(rows, clusters if cluster else None)
        model.fit()
        cases[name] = {"coef": model.coef[0], "se": model.se[0]}
    frozen = {"doubleml": doubleml.__version__, "cases": cases}
    Path(__file__).with_name("double_ml.json").write_text(json.dumps(frozen, indent=1) + "\n")


if __name__ == "__main__":
    main()
