"""Sums over the places that lie within a cutoff of each place on a sphere.

Places are sorted into bands of latitude, and by longitude within a band. A tile is a few consecutive places of one
band, with a lane of a vector for each. Its neighbours in another band are a stretch that moves east as the tile does.
A band is a ring: positions before its start and past its end stand for the same places one turn away.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils
from numpy import ndarray

from fwl.kernels.jit import helper, kernel
from fwl.kernels.lanes import flat_at, intrinsic, load, madd, splat, store

TILE_PLACES = 8
# A tile's weights on this many neighbours stay in the first cache.
NEIGHBOURS_AT_ONCE = 128
_LANES = (0,) * TILE_PLACES
_TURN = 2 * math.pi
# Stretches of longitude err by this share, and this many radians, on the side that has each pair measured.
_MARGIN, _LEAST_MARGIN = 1e-7, 1e-13
# Up to this angle, about 1,270 km, six terms of the series turn a chord into an arc to 14 digits.
_MOST_SERIES_ANGLE = 0.2
_ARC_SERIES = (63 / 2883584, 35 / 294912, 5 / 7168, 3 / 640, 1 / 24, 1.0)


class Bands(NamedTuple):
    """Sorted places. Angles are in radians."""

    longitudes: ndarray  # by place, from 0 to one turn
    points: ndarray  # by place, its unit vector
    tile_points: ndarray  # by tile, axis and lane
    starts: ndarray  # each band's first place, and then the number of places
    first_tiles: ndarray  # by band
    south: ndarray  # each band's least latitude ...
    north: ndarray  # ... and its greatest
    first_near: ndarray  # by band, the first band that may hold neighbours ...
    stop_near: ndarray  # ... and the one after the last


class NeighbourSums(NamedTuple):
    """What is summed, how, and where to."""

    angle: float  # the cutoff
    uniform: bool  # whether each neighbour has weight one; else it falls in a straight line, to zero at the cutoff
    values: ndarray  # by place and column, of which there is an even number
    running: ndarray  # if uniform, the sums of the values before each place and then of all
    weights: ndarray  # room for NEIGHBOURS_AT_ONCE vectors
    out: ndarray  # by tile, column and lane


@intrinsic
def _root(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{vector.width}f64"), args)

    return vector(vector), build


@intrinsic
def _zero_beyond(_: Any, vector: Any, measure: Any, limit: Any) -> Any:
    """A vector with zero in the lanes where `measure` exceeds `limit`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", args[1], args[2]), args[0], ir.Constant(args[0].type, None))

    return vector(vector, measure, limit), build


@helper
def _squared_chords(points: ndarray, place: int, x: Any, y: Any, z: Any) -> Any:
    """From one place to those of a tile, which has these coordinates."""
    gap = madd(splat(_LANES, flat_at(points, 3 * place)), -1.0, x)
    squares = madd(splat(_LANES, 0.0), gap, gap)
    gap = madd(splat(_LANES, flat_at(points, 3 * place + 1)), -1.0, y)
    squares = madd(squares, gap, gap)
    gap = madd(splat(_LANES, flat_at(points, 3 * place + 2)), -1.0, z)
    return madd(squares, gap, gap)


@helper
def _arc_over_chord(squares: Any, factor: float) -> Any:
    """`factor` times the ratio of arc to chord, from squared chords, by its series."""
    series = splat(_LANES, factor * _ARC_SERIES[0])
    for term in range(1, len(_ARC_SERIES)):
        series = madd(splat(_LANES, factor * _ARC_SERIES[term]), series, squares)
    return series


@helper
def _weigh(bands: Bands, sums: NeighbourSums, tile: int, start: int, count: int, chord: float) -> None:
    """Write a tile's weights on `count` places from `start`. `chord` is that of the cutoff."""
    x = load(_LANES, bands.tile_points, 3 * tile * TILE_PLACES)
    y = load(_LANES, bands.tile_points, (3 * tile + 1) * TILE_PLACES)
    z = load(_LANES, bands.tile_points, (3 * tile + 2) * TILE_PLACES)
    one, limit = splat(_LANES, 1.0), splat(_LANES, chord * chord)
    points, weights, slope = bands.points, sums.weights, -1 / sums.angle
    if sums.uniform:
        for j in range(count):
            store(weights, j * TILE_PLACES, _zero_beyond(one, _squared_chords(points, start + j, x, y, z), limit))
    elif sums.angle <= _MOST_SERIES_ANGLE:
        for j in range(count):
            squares = _squared_chords(points, start + j, x, y, z)
            falling = madd(one, _arc_over_chord(squares, slope), _root(squares))
            store(weights, j * TILE_PLACES, _zero_beyond(falling, squares, limit))
    else:
        for j in range(count):
            store(weights, j * TILE_PLACES, _root(_squared_chords(points, start + j, x, y, z)))
        for at in range(count * TILE_PLACES):
            weights[at] = 1 + slope * 2 * math.asin(weights[at] / 2) if weights[at] < chord else 0.0


@helper
def _add_weighted(sums: NeighbourSums, tile: int, start: int, count: int) -> None:
    """Add the values of `count` places from `start` to a tile's sums. Four columns share each read of the weights."""
    values, out, width = sums.values, sums.out, sums.values.shape[1]
    for column in range(0, width - 2, 4):
        to = (tile * width + column) * TILE_PLACES
        a, b = load(_LANES, out, to), load(_LANES, out, to + TILE_PLACES)
        c, d = load(_LANES, out, to + 2 * TILE_PLACES), load(_LANES, out, to + 3 * TILE_PLACES)
        for j in range(count):
            weight, at = load(_LANES, sums.weights, j * TILE_PLACES), (start + j) * width + column
            a, b = madd(a, flat_at(values, at), weight), madd(b, flat_at(values, at + 1), weight)
            c, d = madd(c, flat_at(values, at + 2), weight), madd(d, flat_at(values, at + 3), weight)
        store(out, to, a)
        store(out, to + TILE_PLACES, b)
        store(out, to + 2 * TILE_PLACES, c)
        store(out, to + 3 * TILE_PLACES, d)
    if width % 4:
        to = (tile * width + width - 2) * TILE_PLACES
        a, b = load(_LANES, out, to), load(_LANES, out, to + TILE_PLACES)
        for j in range(count):
            weight, at = load(_LANES, sums.weights, j * TILE_PLACES), (start + j) * width + width - 2
            a, b = madd(a, flat_at(values, at), weight), madd(b, flat_at(values, at + 1), weight)
        store(out, to, a)
        store(out, to + TILE_PLACES, b)


@helper
def _on_ring(position: int, size: int) -> tuple[int, int]:
    """A position as whole turns, from -1 to 1, and the place in the band."""
    turns = int(position >= size) - int(position < 0)
    return turns, position - turns * size


@helper
def _add_whole(sums: NeighbourSums, tile: int, start: int, size: int, first: int, stop: int) -> None:
    """Add a stretch of the band of `size` places from `start`, all of which are within the cutoff of all the tile."""
    running, width = sums.running, sums.values.shape[1]
    first_turns, first_place = _on_ring(first, size)
    stop_turns, stop_place = _on_ring(stop, size)
    for column in range(width):
        stretch = running[start + stop_place, column] - running[start + first_place, column]
        stretch += (stop_turns - first_turns) * (running[start + size, column] - running[start, column])
        to = (tile * width + column) * TILE_PLACES
        store(sums.out, to, madd(load(_LANES, sums.out, to), stretch, splat(_LANES, 1.0)))


@helper
def _advance(longitudes: ndarray, start: int, size: int, position: int, longitude: float) -> int:
    """The first position, from this one on, that is not west of a longitude."""
    while position < 2 * size:
        turns, place = _on_ring(position, size)
        if longitudes[start + place] + turns * _TURN >= longitude:
            break
        position += 1
    return position


@helper
def _reach(angle: float, apart: float, cosines: float) -> float:
    """The longitude that an angle spans between latitudes so far apart, whose cosines have this product."""
    room = math.sin((angle - apart) / 2) * math.sin((angle + apart) / 2)  # the difference of their haversines
    return 2 * math.asin(math.sqrt(min(max(room, 0.0) / cosines, 1.0)))


@helper
def _reaches(bands: Bands, own: int, other: int, angle: float) -> tuple[float, float]:
    """The differences of longitude up to which places of two bands may be neighbours, and up to which they must be."""
    south, north = bands.south, bands.north
    least_apart = max(south[other] - north[own], south[own] - north[other], 0.0)
    most_apart = max(north[other] - south[own], north[own] - south[other])
    least_cosines = math.cos(max(north[own], -south[own])) * math.cos(max(north[other], -south[other]))
    most_cosines = math.cos(max(south[own], -north[own], 0.0)) * math.cos(max(south[other], -north[other], 0.0))
    outer = _reach(min(angle * (1 + _MARGIN), math.pi), least_apart, least_cosines)
    inner = _reach(angle * (1 - _MARGIN), most_apart, most_cosines)
    return outer * (1 + _MARGIN) + _LEAST_MARGIN, inner * (1 - _MARGIN) - _LEAST_MARGIN


@helper
def _add_band(bands: Bands, sums: NeighbourSums, own: int, other: int, chord: float) -> None:
    """Add to each tile of one band its neighbours in another."""
    longitudes, start = bands.longitudes, bands.starts[other]
    size, own_stop = bands.starts[other + 1] - start, bands.starts[own + 1]
    outer, inner = _reaches(bands, own, other, sums.angle)
    wraps = longitudes[start + size - 1] - _TURN >= longitudes[bands.starts[own]] - outer
    west = east = inner_west = inner_east = -size if wraps else 0
    tile = bands.first_tiles[own]
    for place in range(bands.starts[own], own_stop, TILE_PLACES):
        low, high = longitudes[place], longitudes[min(place + TILE_PLACES, own_stop) - 1]
        west = _advance(longitudes, start, size, west, low - outer)
        east = _advance(longitudes, start, size, east, high + outer)
        position, whole_first, whole_stop = west, west, west
        if sums.uniform and high - inner < low + inner:
            inner_west = _advance(longitudes, start, size, max(inner_west, west), high - inner)
            inner_east = _advance(longitudes, start, size, max(inner_east, inner_west), low + inner)
            whole_first, whole_stop = inner_west, inner_east
            position = max(west, whole_stop - size)
            _add_whole(sums, tile, start, size, whole_first, whole_stop)
        stop = min(east, position + size)  # around a pole, the stretch would meet itself
        while position < stop:
            if whole_first <= position < whole_stop:
                position = whole_stop
                continue
            first = _on_ring(position, size)[1]
            count = min((whole_first if position < whole_first else stop) - position, size - first, NEIGHBOURS_AT_ONCE)
            _weigh(bands, sums, tile, start + first, count, chord)
            _add_weighted(sums, tile, start + first, count)
            position += count
        tile += 1


@kernel
def add_neighbours(bands: Bands, sums: NeighbourSums, first_band: int, stop_band: int) -> None:
    """Add to each place of some bands the weighted values of its neighbours, among which is the place itself."""
    chord = 2 * math.sin(sums.angle / 2)
    for own in range(first_band, stop_band):
        for other in range(bands.first_near[own], bands.stop_near[own]):
            _add_band(bands, sums, own, other, chord)
