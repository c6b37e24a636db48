"""How often the tests of endogeneity and of underidentification reject a true null at the 5% level."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

import fwl
from benchmarks.measure import markdown_table

CLUSTERS, CLUSTER_ROWS = 50, 20
COVARIANCES: dict[str, dict[str, Any]] = {"iid": {}, "robust": {"vcov": "hc1"}, "clustered": {"cluster": "cluster"}}
EFFECTS = {"none": "", "clusters": " | cluster", "pairs": " | pair"}


def draw(errors: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Data in which d and e are exogenous, and the instruments move `twin` only as they move d."""
    rows = CLUSTERS * CLUSTER_ROWS
    cluster = np.arange(rows) // CLUSTER_ROWS

    def variable() -> np.ndarray:
        return rng.normal(size=rows) + (errors == "clustered") * rng.normal(size=CLUSTERS)[cluster]

    data = {name: variable() for name in "xijk"} | {"cluster": cluster, "pair": np.arange(rows) // 2}

    def error() -> np.ndarray:
        spread = 1 if errors == "iid" else 0.5 + np.abs(data["i"]) / 2
        return spread * variable() + (errors == "clustered") * 0.3 * rng.normal(size=CLUSTERS)[cluster] * data["k"]

    signal = data["i"] + 0.5 * data["k"]
    data |= {"d": signal + error(), "e": data["j"] + error(), "twin": signal + error()}
    return data | {"y": data["x"] + data["d"] + error()}


def rejection_rates(errors: str, effects: str, draws: int) -> np.ndarray:
    """Of `endogeneity()` and `underid()`, under the covariance that suits the errors."""
    rng, rejected = np.random.default_rng(0), []
    for _ in range(draws):
        data, options = draw(errors, rng), COVARIANCES[errors]
        exogenous = fwl.regress("y ~ x + [d + e ~ i + j + k]" + EFFECTS[effects], data, **options)
        unidentified = fwl.regress("y ~ x + [d + twin ~ i + j + k]" + EFFECTS[effects], data, **options)
        rejected.append([exogenous.endogeneity().rejects(), unidentified.underid().rejects()])
    return np.mean(rejected, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws = parser.parse_args().draws
    rows = [
        [errors, effects, *(f"{rate:.1%}" for rate in rejection_rates(errors, effects, draws))]
        for errors in COVARIANCES
        for effects in EFFECTS
    ]
    print(markdown_table(["errors", "absorbed", "endogeneity", "underid"], rows))


if __name__ == "__main__":
    main()
