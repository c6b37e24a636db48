"""Seeded random designs, each able to fit itself with fwl and with the oracle.

    design = designs.draw(seed)                      # or draw(seed, shape="nested", weighting="analytic", ...)
    fit, ref = design.fit(cluster="cl"), design.reference(needs=["cl"])

Every frame has the outcome `y`, terms `x0`, `x1`, controls `c0`, `c1`, endogenous `d0`, `d1`, instruments `z0` to `z2`,
ids `a`, `b`, `c`, `d`, a slope variable `t`, clusters `cl` (which nests `a`) and `cl2`, and the weight `w`.
"""

from dataclasses import dataclass, replace

import numpy as np
import oracle
import pandas as pd

import fwl


def _crossed(rng, rows):
    sizes = {"a": rows // 6, "b": rows // 15, "c": 6, "d": 4}
    return {name: rng.integers(0, size, rows) for name, size in sizes.items()}


def _disconnected(rng, rows):
    """Four blocks that share no level of a, b or c."""
    block = rng.integers(0, 4, rows)
    sizes = {"a": rows // 24, "b": 4, "c": 2}
    return _crossed(rng, rows) | {name: block * size + rng.integers(0, size, rows) for name, size in sizes.items()}


def _nested(rng, rows):
    """Each level of a lies within one of b, and b is the outer half of the cells c."""
    ids = _crossed(rng, rows)
    return ids | {"b": ids["a"] // 8, "c": ids["a"] // 8 * 3 + rng.integers(0, 3, rows)}


def _cohorts(rng, rows):
    """Cohort, period and age: a linear tie among three effects that no pair of them shows."""
    ids = _crossed(rng, rows)
    return ids | {"b": ids["a"] % 7 + ids["c"]}


def _sparse(rng, rows):
    """So many levels that dropping singletons makes new ones, and some rows have leverage one."""
    return _crossed(rng, rows) | {"a": rng.integers(0, rows // 3, rows), "b": rng.geometric(12 / rows, rows)}


def _workers(rng, rows, firm):
    return {"a": np.arange(rows) // 6, "b": firm, "c": np.arange(rows) % 6, "d": rng.integers(0, 4, rows)}


def _mixed(rng, rows):
    """A well-connected graph of workers and firms."""
    return _workers(rng, rows, rng.integers(0, rows // 9, rows))


def _chain(rng, rows):
    """Firms linked in one line by the workers who straddle two of them."""
    return _workers(rng, rows, (np.arange(rows) + 1) // 9)


def _mobility(rng, rows):
    """Rare, local moves: a thin graph in many pieces."""
    steps = rng.integers(-3, 4, (rows // 6, 6)) * (rng.random((rows // 6, 6)) < 0.2)
    firm = (rng.integers(0, rows // 8, (rows // 6, 1)) + steps.cumsum(axis=1)) % (rows // 8)
    return _workers(rng, rows, firm.ravel())


def _gravity(rng, rows):
    """Pair, origin-year and destination-year effects, with flows missing."""
    countries = int((rows / 0.8 / 10) ** 0.5) + 1
    pair, year = np.divmod(np.sort(rng.choice(countries**2 * 10, rows, replace=False)), 10)
    origin, destination = np.divmod(pair, countries)
    return {"a": pair, "b": origin * 10 + year, "c": destination * 10 + year, "d": rng.integers(0, 4, rows)}


# Each shape gives the ids for a number of rows, which must be a multiple of six.
SMALL = {"crossed": _crossed, "disconnected": _disconnected, "nested": _nested, "cohorts": _cohorts, "sparse": _sparse}
GRAPHS = {"mixed": _mixed, "chain": _chain, "mobility": _mobility, "gravity": _gravity}
WEIGHTINGS = (None, "analytic", "frequency")


@dataclass(frozen=True)
class Design:
    frame: pd.DataFrame
    absorb: tuple = ()
    weighting: str | None = None
    terms: tuple = ("x0", "x1")
    controls: tuple = ()
    endogenous: tuple = ()
    instruments: tuple = ()
    intercept: bool = True

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def formula(self):
        terms = [*([] if self.intercept else ["0"]), *self.terms]
        if self.endogenous:
            terms.append(f"[{' + '.join(self.endogenous)} ~ {' + '.join(self.instruments)}]")
        return " | ".join(filter(None, ["y ~ " + " + ".join(terms), " + ".join(self.absorb)]))

    @property
    def weight_options(self):
        return {"weights": "w", "weight_kind": self.weighting} if self.weighting else {}

    def fit(self, data=None, **options):
        data = self.frame if data is None else data
        return fwl.regress(self.formula, data, controls=list(self.controls) or None, **self.weight_options, **options)

    def reference(self, **options):
        model = {name: getattr(self, name) for name in ("controls", "absorb", "endogenous", "instruments", "intercept")}
        return oracle.fit(self.frame, "y", self.terms, **model, **self.weight_options, **options)


def make_frame(rng, shape, rows, weighting, missing):
    ids = (SMALL | GRAPHS)[shape](rng, rows)
    effect = sum(rng.normal(size=level.max() + 1)[level] for level in ids.values())
    names = ("c0", "c1", "x0", "x1", "z0", "z1", "z2", "t")
    frame = pd.DataFrame({name: rng.normal(size=rows) + 0.3 * effect + rng.normal() for name in names} | ids)
    frame["x0"] += 0.5 * frame.c0 - 0.3 * frame.x1
    frame["cl"] = rng.choice(12, frame.a.max() + 1, p=rng.dirichlet(np.full(12, 6)))[frame.a]
    frame["cl2"] = rng.integers(0, 15, rows)
    shocks = rng.normal(size=(2, 15))
    frame["x1"] += shocks[0, frame.cl2]
    noise = rng.normal(size=rows) * (0.5 + np.abs(frame.x0) / 2) + shocks[1, frame.cl2]
    frame["d0"] = frame.z0 + 0.5 * frame.z2 + 0.4 * noise + rng.normal(size=rows)
    frame["d1"] = frame.z1 - 0.5 * frame.z2 - 0.4 * noise + rng.normal(size=rows)
    frame["y"] = frame.x0 - 0.5 * frame.x1 + frame.c0 + 0.2 * frame.d0 + effect + noise
    frame["w"] = rng.integers(1, 4, rows).astype(float) if weighting == "frequency" else rng.lognormal(0, 0.6, rows)
    if missing:
        for name, hole in {"y": np.nan, "x1": np.nan, "c0": np.inf, "w": 0.0, "b": np.nan}.items():
            frame[name] = frame[name].mask(rng.random(rows) < 0.015, hole)
    return frame


def draw(seed, *, shape=None, rows=240, effects=None, weighting="any", missing=None):
    """A random design. Seeds 0 to 74 give each small shape with each count of effects and each weighting."""
    rng = np.random.default_rng(seed)
    effects = seed % 5 if effects is None else effects
    shape = shape or list(SMALL)[(seed + seed // 5) % 5]
    weighting = WEIGHTINGS[seed % 3] if weighting == "any" else weighting
    frame = make_frame(rng, shape, rows, weighting, rng.random() < 0.5 if missing is None else missing)
    if rng.random() < 0.7:
        frame = frame.iloc[rng.permutation(rows)]
    return Design(
        frame,
        absorb=tuple(rng.permutation(list("abcd"[:effects])).tolist()),
        weighting=weighting,
        controls=("c0", "c1")[: rng.integers(3)],
        intercept=bool(effects or rng.random() < 0.7),
    )


def panel(seed, *, units=14, periods=18, gaps=True, **model):
    """A shuffled panel of `unit` by `time`, with times coded unevenly and, with `gaps`, a fifth of the rows absent."""
    rng = np.random.default_rng(seed)
    frame = make_frame(rng, "crossed", units * periods, model.get("weighting"), missing=False)
    frame["unit"], period = np.divmod(np.arange(len(frame)), periods)
    frame["time"] = 200001 + period // 12 * 100 + period % 12
    return Design(frame.sample(frac=0.8 if gaps else 1, random_state=seed), **model)
