"""Least squares with every dummy written out: slow, plain, and sharing no code with fwl.

    ref = oracle.fit(frame, "y", ["x"], controls=["c"], absorb=["firm", "a^b", "g[t]"], weights="w", needs=["cl"])
    ref.coef, ref.resid, ref.leverage, ref.df_resid, ref.hc(3).matrix, ref.cr2("cl").df

Terms are names of numeric columns. tests/reference checks this module against R.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

RANK_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Covariance:
    """A covariance matrix of the reported terms; `df` is one number, or one per term for CR2."""

    matrix: np.ndarray
    df: float | np.ndarray

    @property
    def se(self):
        return np.sqrt(np.diag(self.matrix))

    def pvalue(self, coef):
        return 2 * special.stdtr(self.df, -np.abs(np.asarray(coef)) / self.se)

    def half_width(self, level=0.95):
        return special.stdtrit(self.df, (1 + level) / 2) * self.se


def parse_effect(effect):
    """'a^b[t, s]' gives (['a', 'b'], ['t', 's'])."""
    cells, _, slopes = effect.partition("[")
    return cells.split("^"), [name.strip() for name in slopes.strip("[]").split(",") if name]


def codes(frame, effect):
    """The level of each row, numbered from zero."""
    return frame.groupby(parse_effect(effect)[0], sort=True, observed=True).ngroup().to_numpy()


def dummies(frame, effects, slopes=True):
    """A column per level of each effect, and one more per level and slope variable. 'g[[t]]' has only the latter."""
    blocks = [np.empty((len(frame), 0))]
    for effect in effects:
        level = codes(frame, effect)
        indicator = (level[:, None] == np.arange(level.max() + 1)).astype(float)
        if "[[" not in effect:
            blocks.append(indicator)
        if slopes:
            blocks += [indicator * frame[[name]].to_numpy(float) for name in parse_effect(effect)[1]]
    return np.hstack(blocks)


def decompose(matrix):
    """An orthonormal basis of the columns' span, and a generalised inverse."""
    norms = np.linalg.norm(matrix, axis=0)
    norms[norms == 0] = 1
    u, s, vt = np.linalg.svd(matrix / norms, full_matrices=False)
    kept = s > RANK_TOLERANCE * s.max(initial=0)
    return u[:, kept], (vt[kept].T / s[kept] / norms[:, None]) @ u[:, kept].T


def rank(matrix):
    return decompose(matrix)[0].shape[1]


def usable(frame, columns):
    """True for rows with no null, NaN or infinity in `columns`."""
    used = frame[list(dict.fromkeys(columns))]
    infinite = np.isinf(used.select_dtypes("floating").to_numpy(float, na_value=np.nan)).any(axis=1)
    return used.notna().all(axis=1).to_numpy() & ~infinite


def without_singletons(frame, rows, effects):
    """Drop from the positions `rows`, again and again, each row that is alone in a level."""
    while True:
        alone = np.zeros(len(rows), bool)
        for effect in effects:
            level = codes(frame.iloc[rows], effect)
            fitted = frame.iloc[rows][parse_effect(effect)[1]].ne(0).any(axis=1).to_numpy() if "[[" in effect else True
            alone |= (np.bincount(level)[level] == 1) & fitted
        if not alone.any():
            return rows
        rows = rows[~alone]


def fit(
    frame,
    outcome,
    terms,
    *,
    controls=(),
    absorb=(),
    weights=None,
    weight_kind="analytic",
    endogenous=(),
    instruments=(),
    intercept=True,
    singletons="drop",
    needs=(),
):
    """Fit by OLS, or by 2SLS when there are `endogenous` terms.

    `needs` names the cluster, time and unit columns, whose missing values drop rows too. Results are ordered as
    `.terms`: the constant (when nothing is absorbed), `terms`, `endogenous`.
    """
    frame = pd.DataFrame(frame)
    ids = [name for effect in [*absorb, *needs] for names in parse_effect(effect) for name in names]
    complete = usable(frame, [outcome, *terms, *controls, *endogenous, *instruments, *ids, *filter(None, [weights])])
    if weights:
        complete &= (frame[weights] != 0).to_numpy(bool, na_value=False)
    rows = np.flatnonzero(complete)
    if weights and weight_kind == "frequency":
        rows, weights = np.repeat(rows, frame[weights].iloc[rows].to_numpy(int)), None
    if singletons == "drop":
        rows = without_singletons(frame, rows, absorb)

    sample = frame.iloc[rows].reset_index(drop=True)
    has_intercepts = any("[[" not in effect for effect in absorb)
    constant = ["Intercept"] if intercept and not has_intercepts else []
    sample = sample.assign(**dict.fromkeys(constant, 1.0))
    nuisance = np.hstack([sample[list(controls)].to_numpy(float), dummies(sample, absorb)])

    def design(names):
        return np.hstack([sample[[*constant, *terms, *names]].to_numpy(float), nuisance])

    return Reference(
        terms=[*constant, *terms, *endogenous],
        sample=sample,
        rows=rows,
        complete=complete,
        absorb=list(absorb),
        centred=bool(intercept or has_intercepts),
        y=sample[outcome].to_numpy(float),
        x=design(endogenous),
        z=design(instruments) if endogenous else None,
        w=sample[weights].to_numpy(float) if weights else np.ones(len(rows)),
    )


def solve(x, z, w):
    """The basis of the weighted (fitted, under 2SLS) design, and the matrix that takes y to the coefficients."""
    root = np.sqrt(w)[:, None]
    regressors = x * root
    if z is not None:
        instruments = decompose(z * root)[0]
        regressors = instruments @ (instruments.T @ regressors)
    basis, inverse = decompose(regressors)
    return basis, inverse * root.T


def bartlett(lag, lags):
    return np.clip(1 - np.abs(lag) / (lags + 1), 0, None)


def inverse_root(matrix, least=1e-9):
    """The symmetric square root of the pseudo-inverse."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > least
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T


class Reference:
    """A solved regression. `y`, `x`, `z`, `w`, `e` and `h` have a row per row of `sample`."""

    def __init__(self, *, terms, sample, rows, complete, absorb, centred, y, x, z, w):
        self.terms, self.sample, self.absorb = terms, sample, absorb
        self.rows, self.complete, self.centred = rows, complete, centred
        self.y, self.x, self.z, self.w = y, x, z, w
        self.basis, solver = solve(x, z, w)
        self.beta = solver @ y
        self.influence = solver[: len(terms)].T
        self.coef = pd.Series(self.beta[: len(terms)], index=terms)
        self.e = y - x @ self.beta
        self.h = (self.basis**2).sum(axis=1)
        self.scores = self.influence * self.e[:, None]
        self.nobs, self.rank = self.basis.shape
        self.df_resid = self.nobs - self.rank
        self.rss = w @ self.e**2

    def per_input_row(self, values, singleton):
        out = np.where(self.complete, singleton, np.nan)
        out[self.rows] = values
        return out

    @property
    def resid(self):
        return self.per_input_row(self.e, singleton=0.0)

    @property
    def leverage(self):
        """Under frequency weights, the leverage of one copy of the row."""
        return self.per_input_row(self.h, singleton=1.0)

    @property
    def identified(self):
        """Whether each term varies beyond all the other columns."""
        return np.array([rank(np.delete(self.x, j, axis=1)) < self.rank for j in range(len(self.terms))])

    @property
    def r2(self):
        mean = np.average(self.y, weights=self.w) if self.centred else 0
        return 1 - self.rss / (self.w @ (self.y - mean) ** 2)

    @cached_property
    def r2_within(self):
        return 1 - self.rss / self.rss_of(self.y, dummies(self.sample, self.absorb))

    def rss_of(self, values, design):
        """The weighted residual sum of squares of `values` on `design`."""
        root = np.sqrt(self.w)
        basis = decompose(design * root[:, None])[0]
        return np.sum((values * root - basis @ (basis.T @ (values * root))) ** 2)

    def iid(self):
        bread = self.influence.T @ (self.influence / self.w[:, None])
        return Covariance(bread * self.rss / self.df_resid, self.df_resid)

    def hc(self, kind):
        """HC0 to HC3. A row of leverage one adds nothing. Under 2SLS the leverage is the second stage's."""
        room = np.where(self.h > 1 - 1e-9, np.inf, 1 - self.h)
        factor = [1, self.nobs / self.df_resid, 1 / room, 1 / room**2][kind]
        return Covariance((self.scores.T * factor) @ self.scores, self.df_resid)

    def rank_outside(self, clusters):
        """K': the rank less that of the intercepts nested in a cluster, plus one if any is. Slopes always count."""
        nested = [
            effect
            for effect in self.absorb
            for cluster in clusters
            if "[[" not in effect
            and pd.Series(codes(self.sample, cluster)).groupby(codes(self.sample, effect)).nunique().max() == 1
        ]
        return self.rank - rank(dummies(self.sample, nested, slopes=False)) + bool(nested)

    def cr0(self, *clusters):
        """Inclusion and exclusion over the clusterings, with no factor and no repair of a negative variance."""
        matrix = 0
        for size in range(1, len(clusters) + 1):
            for subset in combinations(clusters, size):
                cell = "^".join(dict.fromkeys("^".join(subset).split("^")))
                sums = pd.DataFrame(self.scores).groupby(codes(self.sample, cell)).sum().to_numpy()
                matrix = matrix + (-1) ** (size + 1) * sums.T @ sums
        return Covariance(matrix, min(codes(self.sample, cluster).max() for cluster in clusters))

    def cr1(self, *clusters, textbook=False):
        """With each term's effective clusters less one as its degrees of freedom, or the textbook's G - 1."""
        plain = self.cr0(*clusters)
        factor = (self.nobs - 1) / (self.nobs - self.rank_outside(clusters)) * (plain.df + 1) / plain.df
        effective = np.min([self.effective_clusters(cluster) for cluster in clusters], axis=0)
        df = plain.df if textbook else np.where(effective >= 1.5, effective - 1, np.nan)
        return Covariance(plain.matrix * factor, df)

    def effective_clusters(self, cluster):
        """The geometric mean of the counts by shares of the squared row weights, and by those times cluster weight."""
        members = dummies(self.sample, [cluster]).T
        shares = members @ (self.influence**2 / self.w[:, None])
        counts = [one.sum(axis=0) ** 2 / (one**2).sum(axis=0) for one in (shares, shares * (members @ self.w)[:, None])]
        return np.sqrt(counts[0] * counts[1])

    def cr2(self, cluster, working="identity"):
        """Bell-McCaffrey, with Satterthwaite degrees of freedom per term.

        The working model matters only with weights: "identity" takes the errors to have equal variances, as estimatr
        does; "whitened" is the unweighted estimator on rows multiplied by the root of their weights.
        """
        sums, loadings = self._cr2_scores(cluster, working)
        by_term = np.swapaxes(loadings, 0, 1)
        grams = by_term @ np.swapaxes(by_term, 1, 2)
        return Covariance(sums.T @ sums, np.trace(grams, axis1=1, axis2=2) ** 2 / (grams**2).sum(axis=(1, 2)))

    def hotelling_df(self, cluster, terms, working="identity"):
        """Pustejovsky and Tipton's eta for the terms at some positions."""
        loadings = self._cr2_scores(cluster, working)[1][:, terms]
        loadings = inverse_root(np.einsum("gsi,gti->st", loadings, loadings), least=0) @ loadings
        p = np.einsum("gsi,hti->ghst", loadings, loadings)
        return len(terms) * (len(terms) + 1) / (np.einsum("ghst,ghts", p, p) + np.einsum("ghss,ghtt", p, p))

    def _cr2_scores(self, cluster, working):
        """Each cluster's adjusted scores, and their weights on the errors."""
        root = np.sqrt(self.w)
        annihilator = np.eye(self.nobs) - self.basis @ self.basis.T
        if working == "identity":
            annihilator, influence, e = annihilator / root[:, None] * root, self.influence, self.e
        else:
            influence, e = self.influence / root[:, None], self.e * root
        level = codes(self.sample, cluster)
        sums, loadings = [], []
        for rows in (level == g for g in range(level.max() + 1)):
            adjusted = inverse_root(annihilator[rows] @ annihilator[rows].T) @ influence[rows]
            sums.append(e[rows] @ adjusted)
            loadings.append(adjusted.T @ annihilator[rows])
        return np.array(sums), np.array(loadings)

    def cr3(self, cluster):
        """Refit without each cluster; shifts are measured from the whole sample's estimate."""
        level = codes(self.sample, cluster)
        count, k = level.max() + 1, len(self.terms)
        shifts = np.empty((count, k))
        for g in range(count):
            rest = level != g
            solver = solve(self.x[rest], None if self.z is None else self.z[rest], self.w[rest])[1]
            shifts[g] = solver[:k] @ self.y[rest] - self.beta[:k]
        return Covariance(shifts.T @ shifts * (count - 1) / count, count - 1)

    def newey_west(self, time, unit=None, *, lags, periods=None):
        """Bartlett weights between rows of a unit. `periods` lists the calendar; by default, the sample's times."""
        unit = codes(self.sample, unit) if unit else np.zeros(self.nobs)
        return self._bartlett(time, lags, periods, linked=unit[:, None] == unit)

    def driscoll_kraay(self, time, *, lags, periods=None):
        """Bartlett weights between all rows."""
        return self._bartlett(time, lags, periods, linked=True)

    def _bartlett(self, time, lags, periods, linked):
        times = self.sample[time].to_numpy()
        period = np.searchsorted(np.unique(times if periods is None else periods), times)
        kernel = bartlett(period[:, None] - period, lags) * linked
        count = len(np.unique(period))
        factor = (self.nobs - 1) / self.df_resid * count / (count - 1)
        return Covariance(self.scores.T @ kernel @ self.scores * factor, count - 1)

    @property
    def instrument_r2(self):
        """The uncentred R² of the 2SLS residuals on all instruments."""
        return 1 - self.rss_of(self.e, self.z) / self.rss

    def sargan(self):
        return (self.nobs - rank(dummies(self.sample, self.absorb))) * self.instrument_r2

    def covariance(self, vcov, cluster=None):
        """The covariance that fwl calls `vcov`, from "iid" to "cr3"."""
        if vcov.startswith("hc"):
            return self.hc(int(vcov[2]))
        clusters = [cluster] if isinstance(cluster, str) else cluster or []
        return self.cr1(*clusters, textbook=True) if vcov == "cr1" else getattr(self, vcov)(*clusters)
