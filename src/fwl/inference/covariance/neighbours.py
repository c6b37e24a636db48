"""An index of places on the Earth, through which each is summed with its neighbours and no list of pairs is made."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fwl.kernels.layout import empty, zeros
from fwl.kernels.neighbours import NEIGHBOURS_AT_ONCE, TILE_PLACES, Bands, NeighbourSums, add_neighbours
from fwl.threads import map_threads, useful_threads

# Places that only rounding puts beyond the cutoff, as on a regular grid, are within it.
_TIE = 1 + 1e-12
# The crowding is judged from about this many places.
_JUDGED_PLACES = 4096
_MOST_BANDS_PER_CUTOFF, _FEWEST_PER_BAND = 64, 16
# Rounding must not put a neighbour one band further away.
_SPARE_HEIGHT = 1 + 1e-6
# In radians, about six metres. It keeps the numbers of bands and of cells small enough to combine in one integer.
_THINNEST_BAND = 1e-6
# One call of the kernel weighs about this many pairs, so that threads share the work evenly and Ctrl-C is heard.
_PAIRS_AT_ONCE = 2_000_000


class Neighbours:
    """Places, of which those in one period and within a cutoff of each other are neighbours.

    Args:
        latitudes: In degrees.
        longitudes: In degrees, on any turn.
        periods: A whole number from zero for each place.
        angle: The cutoff in radians, less than half a turn.
    """

    def __init__(self, latitudes: np.ndarray, longitudes: np.ndarray, periods: np.ndarray, angle: float) -> None:
        self._angle = angle * _TIE
        latitudes = np.radians(latitudes)
        longitudes = np.radians(np.where(longitudes < 0, longitudes + 360, longitudes))
        self._crowding = _crowding(latitudes, longitudes, periods, max(angle, _THINNEST_BAND))
        # Tiles that are about as tall as wide look at the fewest places beyond the cutoff.
        per_cutoff = min(max(round(math.sqrt(self._crowding / TILE_PLACES)), 1), _MOST_BANDS_PER_CUTOFF)
        # Bands with fewer places would leave most lanes of their tiles empty.
        least_height = float(np.ptp(latitudes) * (periods.max() + 1)) * _FEWEST_PER_BAND / len(latitudes)
        height = max(self._angle / per_cutoff * _SPARE_HEIGHT, least_height, _THINNEST_BAND)
        numbers = ((latitudes - latitudes.min()) / height).astype(np.int64)
        numbers += periods * (numbers.max() + per_cutoff + 1)  # periods lie further apart than the cutoff reaches
        self._order = _by_band_and_longitude(numbers, longitudes)
        numbers, latitudes, longitudes = (values.take(self._order) for values in (numbers, latitudes, longitudes))
        self._bands, self._lanes = _bands_of(numbers, latitudes, longitudes, reach=per_cutoff)

    def sums(self, columns: Sequence[np.ndarray], *, uniform: bool, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """Some tables side by side, and each place's weighted sum over its neighbours and itself.

        Each table has a row for each place. The results have a column for each, in an order of the index's own.
        """
        bands, size = self._bands, len(self._order)
        count = sum(table.shape[1] for table in columns)
        width = count + count % 2
        values = np.concatenate([*columns, np.zeros((size, width - count))], axis=1).take(self._order, axis=0)
        running = np.zeros((size + 1 if uniform else 0, width))
        if uniform:
            np.cumsum(values, axis=0, out=running[1:])
        out = zeros(len(bands.tile_points), width, TILE_PLACES)

        def add(run: tuple[int, int]) -> None:
            weights = empty(NEIGHBOURS_AT_ONCE * TILE_PLACES)
            add_neighbours(bands, NeighbourSums(self._angle, uniform, values, running, weights, out), *run)

        pairs_per_place = math.pi * self._crowding + TILE_PLACES
        places_at_once = max(int(_PAIRS_AT_ONCE / pairs_per_place), 1)
        cuts = np.unique(bands.starts.searchsorted([*range(0, size, places_at_once), size])).tolist()
        map_threads(add, list(pairwise(cuts)), useful_threads(threads, int(size * pairs_per_place)))
        by_lane = out[:, :count].transpose(1, 0, 2).reshape(count, -1)
        return values[:, :count].T, by_lane.take(self._lanes, axis=1)


def _crowding(latitudes: np.ndarray, longitudes: np.ndarray, periods: np.ndarray, side: float) -> float:
    """About how many others share a square of this side with the average place. It decides only the speed."""
    size = len(latitudes)
    judged = np.random.default_rng(0).choice(size, min(size, _JUDGED_PLACES), replace=False, shuffle=False)
    rows = np.floor(latitudes[judged] / side)
    columns = np.floor(longitudes[judged] * np.cos(rows * side) / side)
    per_turn = math.ceil(2 * math.pi / side) + 1
    counts = np.unique((periods[judged] * per_turn + rows) * per_turn + columns, return_counts=True)[1]
    return float(counts @ (counts - 1)) * size / len(judged) ** 2


def _by_band_and_longitude(numbers: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """The order of the places. Band numbers are narrowed because numpy sorts those of 16 bits in linear time."""
    order = np.argsort(longitudes)
    narrow = numbers.astype(np.min_scalar_type(numbers.max()))
    return order.take(np.argsort(narrow.take(order), kind="stable"))


def _bands_of(
    numbers: np.ndarray, latitudes: np.ndarray, longitudes: np.ndarray, *, reach: int
) -> tuple[Bands, np.ndarray]:
    """The bands of sorted places, and each place's lane among those of all tiles. Neighbours are `reach` bands near."""
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
    starts = np.append(firsts, len(numbers))
    sizes, in_use = np.diff(starts), numbers[firsts]
    tiles = -(-sizes // TILE_PLACES)
    first_tiles = np.cumsum(tiles) - tiles
    lanes = np.arange(len(numbers)) + np.repeat(first_tiles * TILE_PLACES - firsts, sizes)

    radii = np.cos(latitudes)
    points = np.column_stack([radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)])
    by_lane = np.zeros((tiles.sum() * TILE_PLACES, 3))
    by_lane[lanes] = points
    bands = Bands(
        longitudes=longitudes,
        points=points,
        tile_points=by_lane.reshape(-1, TILE_PLACES, 3).transpose(0, 2, 1).copy(),
        starts=starts,
        first_tiles=first_tiles,
        south=np.minimum.reduceat(latitudes, firsts),
        north=np.maximum.reduceat(latitudes, firsts),
        first_near=in_use.searchsorted(in_use - reach),
        stop_near=in_use.searchsorted(in_use + reach, side="right"),
    )
    return bands, lanes
