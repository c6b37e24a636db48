"""How many clusters an estimate really rests on.

A cluster's share of an estimate is its part of the rows' squared influence, and 1 / sum(shares²) is the number of
equal clusters that would tell as much (Carter, Schnepel and Steigerwald 2017). That is right if rows are independent.
If a cluster's rows move together, its share grows with its weight as well. The truth lies between the two, so the
effective number is the geometric mean of both counts. For clusters of equal weight they agree.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fwl.inference.distributions import f_critical, t_critical
from fwl.inference.scores import Scores
from fwl.projection.reader import Block
from fwl.sample.partition import Levels

# A test with fewer degrees of freedom than this rests on about one cluster, and has no p-value.
FEWEST_DF = 0.5
# A joint test looks closely at no more than this many clusters, and holds no more than this many values for them.
_MOST_CLUSTERS, _MOST_VALUES = 2000, 20_000_000


def share_moments(shares: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Sums over clusters, from their shares of each estimate and their weights. Those of two sets of clusters add up.

    The rows are the sums of: the shares, the shares times the weights, and the squares of those two.
    """
    factors = np.ones((2, len(masses)))
    factors[1] = masses
    shares = np.ascontiguousarray(shares)
    return np.concatenate([factors @ shares, np.square(factors) @ np.square(shares)])


def effective_clusters(moments: np.ndarray) -> np.ndarray:
    """The effective number of clusters of each estimate."""
    with np.errstate(all="ignore"):
        independent, together = moments[:2] ** 2 / moments[2:]
    return np.sqrt(independent * together)


def effective_df(clusters: np.ndarray) -> np.ndarray:
    """The degrees of freedom of t statistics on so many effective clusters; NaN for about one."""
    return np.where(clusters - 1 >= FEWEST_DF, clusters - 1, np.nan)


def joint_df(scores: Scores, levels: Levels, shares: np.ndarray, masses: np.ndarray) -> float:
    """The degrees of freedom of Hotelling's test of several estimates, whose bread must be the identity.

    They are those of the Wishart distribution whose entries vary as much, in total, as those of the clustered
    covariance, less one for the estimates themselves. `shares` is each cluster's squared influence, summed over the
    estimates.
    """
    count = scores.count
    moments = share_moments(shares[:, None], masses)
    clusters, share_squares = float(effective_clusters(moments)[0]), float(moments[2, 0])
    if count == 1:
        return clusters - 1
    largest = np.argsort(-shares, kind="stable")[: min(_MOST_CLUSTERS, max(_MOST_VALUES // count**2, 1))]
    products = _influence_products(scores, levels, largest)
    # The other clusters' matrices are taken to have rank one, which errs on the side of fewer degrees of freedom.
    product_squares = np.square(products).sum() + share_squares - np.square(shares[largest]).sum()
    wishart = count * (count + 1) / (share_squares + product_squares)
    df = wishart * clusters / (count**2 / share_squares) - 1
    return _allowing_for_weakest(df, count, _weakest_clusters(products, masses[largest]) - 1)


def _influence_products(scores: Scores, levels: Levels, chosen: np.ndarray) -> np.ndarray:
    """For each of some clusters, the sum over its rows of influence times influence'."""
    from scipy import sparse

    influence, count = scores.products[0].influence, scores.count
    place_of = np.full(levels.size, -1)
    place_of[chosen] = np.arange(len(chosen))

    def work(blocks: Iterator[Block]) -> np.ndarray:
        products = np.zeros((len(chosen), count, count))
        for block in blocks:
            places = place_of[block.range.codes(levels)]
            rows = block.values[places >= 0] @ influence
            present, places = np.unique(places[places >= 0], return_inverse=True)
            # Each row's influence, moved into its own cluster's columns.
            columns = (places[:, None] * count + np.arange(count)).ravel()
            starts = np.arange(len(rows) + 1) * count
            spread = sparse.csr_array((rows.ravel(), columns, starts), (len(rows), len(present) * count))
            products[present] += (spread.T @ rows).reshape(-1, count, count)
        return products

    return scores.swept.reduce(work, also=levels.key, levels=len(chosen) * count)


def _weakest_clusters(products: np.ndarray, masses: np.ndarray) -> float:
    """The effective clusters of the combination of the estimates that is most concentrated in a few."""
    stacked = products.reshape(-1, products.shape[2])
    direction = np.linalg.eigh(stacked.T @ stacked)[1][:, -1]
    shares = products @ direction @ direction
    # The shares of all clusters add up to one; those left out are too small to matter.
    return float(effective_clusters(share_moments(shares[:, None], masses))[0] / shares.sum() ** 2)


def _allowing_for_weakest(df: float, count: int, weakest_df: float) -> float:
    """Lower Hotelling's degrees of freedom until a 5% test also allows for its most heavy-tailed part.

    The Wishart distribution averages over the restrictions, but one of them that rests on two clusters is enough to
    give the statistic the tails of t(1).
    """
    from scipy.optimize import brentq

    if weakest_df < FEWEST_DF:
        return weakest_df
    needed = float(t_critical(0.95, weakest_df)) ** 2 + count - 1

    def excess(denominator: float) -> float:
        return count * (denominator + count - 1) / denominator * f_critical(0.05, count, denominator) - needed

    denominator = df - count + 1
    if denominator <= FEWEST_DF or excess(denominator) >= 0:
        return df
    return float(brentq(excess, FEWEST_DF, denominator)) + count - 1
