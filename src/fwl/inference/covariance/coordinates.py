"""Latitudes and longitudes in degrees, and the refusal of what is plainly something else."""

from __future__ import annotations

import math
import re

import numpy as np

from fwl.data.numbers import doubles
from fwl.data.raw import Raw, decoded, kind_of, to_arrow, to_list
from fwl.errors import BadValues, FwlError
from fwl.sample.partition import Levels

_POLE, _WESTMOST, _EASTMOST = 90, -180, 360
_NAMES_LATITUDE = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])", re.IGNORECASE)
_NAMES_LONGITUDE = re.compile(r"(?<![a-z])(lon|long|lng|longitude)(?![a-z])", re.IGNORECASE)


def check_coordinate_names(lat: str, lon: str) -> None:
    """Refuse names that show a mistake. In much of the world, the values of swapped columns would not."""
    if lat == lon:
        raise FwlError(f"lat and lon are both '{lat}'. Name the column of latitudes, then that of longitudes.")
    look_swapped = _NAMES_LONGITUDE.search(lat) and _NAMES_LATITUDE.search(lon)
    if look_swapped and not (_NAMES_LATITUDE.search(lat) and _NAMES_LONGITUDE.search(lon)):
        raise FwlError(f"lat='{lat}' and lon='{lon}' look swapped. The latitude comes first.")


def coordinates_of(places: Levels) -> tuple[np.ndarray, np.ndarray]:
    """The latitude and the longitude of each level of a key that starts with those two."""
    lat, lon = (variable.name for variable in places.key[:2])
    latitudes, longitudes = _numbers(places.labels[0], lat), _numbers(places.labels[1], lon)
    bad_latitudes, bad_longitudes = _outside(latitudes, -_POLE, _POLE), _outside(longitudes, _WESTMOST, _EASTMOST)
    if not (bad_latitudes.any() or bad_longitudes.any()):
        return latitudes, longitudes

    if bad_latitudes.any():
        name, values, bad, rule = lat, latitudes, bad_latitudes, "a latitude lies from -90 to 90"
    else:
        name, values, bad, rule = lon, longitudes, bad_longitudes, "a longitude lies from -180 to 180, or 0 to 360"
    beyond_degrees = values[_outside(values, _WESTMOST, _EASTMOST)]
    if not len(beyond_degrees) and not _outside(longitudes, -_POLE, _POLE).any():
        advice = f"If '{lat}' and '{lon}' are swapped, put the latitude first. If not, correct that value."
    elif 2 * len(beyond_degrees) > len(values) and np.ptp(beyond_degrees) > 0:
        advice = "These look like projected coordinates, such as metres. Convert them to degrees (EPSG:4326)."
    else:
        advice = "Correct that value, or make it missing if the place is unknown."
    raise BadValues(f"'{name}' holds {values[bad.argmax()]:.10g}, but {rule}. {advice}", column=name)


def may_be_radians(latitudes: np.ndarray, longitudes: np.ndarray) -> bool:
    """Whether all places lie where radians would put them, which in degrees is open sea."""
    return bool(np.abs(latitudes).max() <= math.pi / 2 and np.abs(longitudes).max() <= 2 * math.pi)


def _outside(values: np.ndarray, least: float, most: float) -> np.ndarray:
    return ~((values >= least) & (values <= most))


def _numbers(labels: Raw, name: str) -> np.ndarray:
    """Labels as doubles. They are ids, so a file's decimal commas and plus signs have left them text."""
    if kind_of(labels) == "category":
        labels = decoded(to_arrow(labels))
    if kind_of(labels) == "number":
        return doubles(labels)
    numbers = np.empty(len(labels))
    for position, label in enumerate(to_list(labels)):
        try:
            numbers[position] = float(str(label).replace(",", "."))
        except ValueError:
            message = f"'{name}' must hold decimal degrees, such as -73.98, but it holds {str(label)!r}."
            raise BadValues(message, column=name) from None
    return numbers
