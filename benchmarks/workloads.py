"""Synthetic benchmark workloads: the shapes of data that fwl must be fast on.

    python -m benchmarks.workloads OUT_DIR [--rows 1000000] [--seed 0] [NAME ...]

writes NAME.parquet for each workload. Needs numpy and polars.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

Ids = dict[str, np.ndarray]
YEARS = 10


def _panel(rows: int) -> Ids:
    workers = rows // YEARS
    return {"worker": np.repeat(np.arange(workers), YEARS), "year": np.tile(np.arange(YEARS), workers)}


def _no_effects(rows: int, rng: np.random.Generator) -> Ids:
    return {}


def _two_way(rows: int, rng: np.random.Generator) -> Ids:
    return _panel(rows)


def _mixed(rows: int, rng: np.random.Generator) -> Ids:
    """Each row draws its firm at random: a dense, well-conditioned graph."""
    ids = _panel(rows)
    return ids | {"firm": rng.integers(0, max(rows // 230, 2), len(ids["year"]))}


def _ring(rows: int, rng: np.random.Generator) -> Ids:
    """Firms link only to their neighbours: a graph of huge diameter."""
    ids = _panel(rows)
    return ids | {"firm": np.arange(len(ids["year"])) % max(rows // 230, 2)}


def _mobility(rows: int, rng: np.random.Generator) -> Ids:
    """Matched employer-employee data: skewed firm sizes, rare and mostly local moves, rows shuffled."""
    workers, firms = rows // YEARS, max(rows // 100, 2)
    share = np.cumsum(rng.pareto(1.5, firms) + 1)
    share /= share[-1]
    place = np.empty((workers, YEARS))
    place[:, 0] = rng.random(workers)
    for year in range(1, YEARS):
        far = rng.random(workers) < 0.05
        step = np.where(far, rng.random(workers), rng.normal(0, 0.003, workers))
        place[:, year] = (place[:, year - 1] + step * (rng.random(workers) < 0.03)) % 1
    ids = _panel(rows) | {"firm": np.searchsorted(share, place.ravel())}
    order = rng.permutation(workers * YEARS)
    return {name: codes[order] for name, codes in ids.items()}


def _gravity(rows: int, rng: np.random.Generator) -> Ids:
    """Bilateral trade over 30 years with 30% of flows missing."""
    countries = max(int((rows / 0.7 / 30) ** 0.5), 3)
    cell = np.flatnonzero(rng.random(countries**2 * 30) < 0.7)
    pair, year = np.divmod(cell, 30)
    origin, dest = np.divmod(pair, countries)
    return {"pair": pair, "origin_year": origin * 30 + year, "dest_year": dest * 30 + year}


def _stocks(rows: int, rng: np.random.Generator) -> Ids:
    """Date-sorted equity panel of up to 2,500 listed names in 60 industries."""
    names = 2500
    date, stock = np.divmod(np.flatnonzero(rng.random(int(rows / 0.8)) < 0.8), names)
    return {"date": date, "stock": stock, "industry": rng.integers(0, 60, names)[stock]}


def _four_way(rows: int, rng: np.random.Generator) -> Ids:
    ids = _mixed(rows, rng)
    return ids | {"job": rng.integers(0, 500, len(ids["year"]))}


def _many_levels(rows: int, rng: np.random.Generator) -> Ids:
    """Two effects with four rows to a level, matched at random."""
    buyer = np.arange(rows) // 4
    return {"buyer": buyer, "seller": rng.permutation(buyer)}


def _categorical(rows: int, rng: np.random.Generator) -> Ids:
    return {"year": np.arange(rows) % YEARS, "job": rng.integers(0, 500, rows)}


def _giant(rows: int, rng: np.random.Generator) -> Ids:
    """One group holds half the rows; the others hold three each."""
    group = np.maximum((np.arange(rows) - rows // 2) // 3, 0)
    return {"group": rng.permutation(group), "year": rng.integers(0, YEARS, rows)}


def _with_category(rows: int, rng: np.random.Generator) -> Ids:
    ids = _panel(rows)
    return ids | {"job": rng.integers(0, 60, len(ids["year"]))}


def _staggered(rows: int, rng: np.random.Generator) -> Ids:
    """Units over 40 periods, a fifth never treated. `event` is 0 for those, and else the time to treatment, binned."""
    units = max(rows // 40, 50)
    unit, period = np.divmod(np.arange(units * 40), 40)
    event = np.clip(period - rng.integers(5, 35, units)[unit], -20, 20) + 20
    return {"unit": unit, "period": period, "event": np.where((rng.random(units) < 0.2)[unit], 0, event)}


class Regression:
    """A model to time. The tools' answers are compared on its `terms`."""

    outcome: str
    terms: Sequence[str]
    categorical_terms: Sequence[str] = ()
    controls: Sequence[str] = ()
    absorb: tuple[str, ...]
    cluster: str | None  # None asks for HC1

    @property
    def formula(self) -> str:
        """The model less its controls."""
        return self._formula([*self.terms, *self.categorical_terms])

    @property
    def long_formula(self) -> str:
        """The model with its controls as terms, for tools that have no `controls=`."""
        return self._formula([*self.terms, *self.categorical_terms, *self.controls])

    def _formula(self, terms: list[str]) -> str:
        model = f"{self.outcome} ~ {' + '.join(terms)}"
        return f"{model} | {' + '.join(self.absorb)}" if self.absorb else model

    def frame(self, rows: int, seed: int) -> pl.DataFrame:
        raise NotImplementedError


@dataclass(frozen=True)
class Workload(Regression):
    """A regression on simulated data of any size."""

    ids: Callable[[int, np.random.Generator], Ids]
    regressors: int
    absorb: tuple[str, ...]
    cluster: str | None
    text_ids: bool = False
    dense_controls: int = 0
    categorical_control: str | None = None
    categorical_terms: tuple[str, ...] = ()
    scale: float = 1  # its rows, as a multiple of those asked for

    outcome = "y"

    @property
    def terms(self) -> list[str]:
        return [f"x{j}" for j in range(self.regressors)]

    @property
    def controls(self) -> list[str]:
        categorical = [f"C({self.categorical_control})"] if self.categorical_control else []
        return [f"c{j}" for j in range(self.dense_controls)] + categorical

    def frame(self, rows: int, seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        rows = max(round(rows * self.scale), 2 * self.dense_controls)
        ids = self.ids(rows, rng)
        n = len(next(iter(ids.values()))) if ids else rows
        effect = np.zeros(n)
        for codes in ids.values():
            effect += rng.normal(size=codes.max() + 1)[codes]
        columns = {f"x{j}": rng.normal(size=n) + 0.5 * effect for j in range(self.regressors)}
        y = effect + rng.normal(size=n) + sum(x / (j + 1) for j, x in enumerate(columns.values()))
        weights = rng.uniform(0.5, 2, n)
        controls = {f"c{j}": rng.normal(size=n) + 0.05 * columns["x0"] for j in range(self.dense_controls)}
        frame = pl.DataFrame({"y": y, "w": weights} | columns | controls | ids)
        return _text_ids(frame, rng) if self.text_ids else frame


def _id_names(frame: pl.DataFrame) -> list[str]:
    return [name for name, dtype in frame.schema.items() if not dtype.is_float()]


def _text_ids(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    numbered = (name for name in _id_names(frame) if frame[name].dtype.is_integer())
    return frame.with_columns(pl.format("id-{}", name).alias(name) for name in numbered)


def _sparse_ids(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    ranks = {name: frame[name].rank("dense").to_numpy() for name in _id_names(frame)}
    return frame.with_columns(**{name: rng.integers(0, 2**63, rank.max() + 1)[rank] for name, rank in ranks.items()})


def _shuffled(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    return frame[rng.permutation(frame.height)]


def _missing(frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """One row in twenty lacks the outcome or the first regressor."""
    draw = rng.integers(0, 40, frame.height)
    return frame.with_columns(frame[name].set(pl.Series(draw == j), None) for j, name in enumerate(["y", "x0"]))


@dataclass(frozen=True)
class Variant:
    """A way in which the same workload may reach a tool."""

    change: Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame] = lambda frame, rng: frame
    weights: str | None = None
    given_as: str = "pandas"  # or "polars", or "csv" for the path of a file

    def frame(self, workload: Regression, rows: int, seed: int) -> pl.DataFrame:
        return self.change(workload.frame(rows, seed), np.random.default_rng([seed, 1]))


VARIANTS = {
    "plain": Variant(),
    "weights": Variant(weights="w"),
    "shuffled": Variant(_shuffled),
    "missing": Variant(_missing),
    "text_ids": Variant(_text_ids),
    "sparse_ids": Variant(_sparse_ids),
    "polars": Variant(given_as="polars"),
    "csv": Variant(given_as="csv"),
}


REGRESSIONS = {
    "dense": Workload(_no_effects, 50, (), None),
    "two_way": Workload(_two_way, 10, ("worker", "year"), "worker"),
    "two_way_narrow": Workload(_two_way, 1, ("worker", "year"), "worker"),
    "mixed": Workload(_mixed, 10, ("worker", "firm", "year"), "firm"),
    "ring": Workload(_ring, 10, ("worker", "firm", "year"), "firm"),
    "mobility": Workload(_mobility, 10, ("worker", "firm", "year"), "firm"),
    "gravity": Workload(_gravity, 5, ("pair", "origin_year", "dest_year"), "pair"),
    "stocks": Workload(_stocks, 10, ("stock", "date"), "date", text_ids=True),
}
# Shapes that strain one part of the design. With a million rows asked for, `many_levels` has a million levels twice.
STRESS = {
    "four_way": Workload(_four_way, 10, ("worker", "firm", "year", "job"), "firm"),
    "many_levels": Workload(_many_levels, 2, ("buyer", "seller"), "buyer", scale=4),
    "categorical": Workload(_categorical, 2, ("year",), None, categorical_control="job", scale=0.1),
    "wide": Workload(_no_effects, 1, (), None, dense_controls=1000, scale=0.02),
    "giant": Workload(_giant, 10, ("group", "year"), "group"),
}
# A category whose coefficients are wanted, beside two absorbed effects.
CATEGORIES = {
    "category": Workload(_with_category, 1, ("worker", "year"), "worker", categorical_terms=("C(job)",)),
    "category_slopes": Workload(_with_category, 1, ("worker", "year"), "worker", categorical_terms=("C(job):w",)),
    "event_study": Workload(_staggered, 1, ("unit", "period"), "unit", categorical_terms=("C(event)",)),
}
WORKLOADS = {
    **REGRESSIONS,
    **STRESS,
    **CATEGORIES,
    # For residualize(by="date"), screen and fama_macbeth: x0..x9 are style controls, x10..x109 signals.
    "signals": Workload(_stocks, 110, ("industry",), "date"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_intermixed_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        WORKLOADS[name].frame(args.rows, args.seed).write_parquet(args.out / f"{name}.parquet")
