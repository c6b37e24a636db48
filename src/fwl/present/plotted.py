"""The numbers behind a coefficient plot: which terms it shows, with their intervals and bands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from fwl.columns.level_terms import LevelTerm
from fwl.errors import FwlError
from fwl.inference.bands import simultaneous_critical
from fwl.inference.table import CoefficientTable
from fwl.present.term_names import INTERCEPT, Choice, choose

MOST_POINTS = 1000


@dataclass(frozen=True, kw_only=True)
class PlotSource:
    """What a plot needs of one result."""

    heading: str
    table: CoefficientTable
    matrix: np.ndarray | None  # the covariance of the table's estimates
    owners: Mapping[str, str] = field(default_factory=dict)  # the term of the formula that gave each coefficient
    level_terms: Sequence[LevelTerm] = ()


@dataclass(frozen=True, kw_only=True)
class PointSeries:
    """Points that are drawn in one colour. A base is at zero and has no interval."""

    heading: str
    table: CoefficientTable
    margins: np.ndarray  # half the width of each interval
    band_margins: np.ndarray | None
    path: LevelTerm | None  # with a level for each row of the table, if the points run along levels

    def columns(self) -> dict[str, Any]:
        """The plotted numbers."""
        table = self.table
        columns: dict[str, Any] = {"model": [self.heading] * len(table.terms), "term": table.terms}
        if self.path is not None:
            columns["level"] = [level.value for level in self.path.levels]
            columns["base"] = [level.is_base for level in self.path.levels]
        columns |= {"estimate": table.estimates, "std_error": table.errors}
        columns |= {"conf_low": table.estimates - self.margins, "conf_high": table.estimates + self.margins}
        if self.band_margins is not None:
            columns["band_low"] = table.estimates - self.band_margins
            columns["band_high"] = table.estimates + self.band_margins
        return columns


def plotted_series(
    sources: Sequence[PlotSource],
    *,
    terms: Choice | None,
    drop: Choice | None,
    level: float,
    simultaneous: bool,
    seed: int | None,
) -> list[PointSeries]:
    """A series for each result; or, where all that is shown runs along levels, one for each run along them.

    A result's band covers all of its plotted coefficients at once.
    """
    shown = _shown_terms(sources, terms, drop)
    showing = [(source, own) for source, own in zip(sources, shown, strict=True) if own]
    is_along_levels = all(_runs_along_levels(source, own) for source, own in showing)
    is_along_levels &= any(len(own) > 1 for own in shown) or terms is None
    series = []
    for source, own in showing:
        critical = _band_critical(source, own, level, seed) if simultaneous else None
        paths: Sequence[LevelTerm | None] = _paths_through(source, own) if is_along_levels else [None]
        for path in paths:
            names = own if path is None else [level.name for level in path.levels]
            table = source.table.select(names)
            if path is not None:
                bases = [level.is_base for level in path.levels]
                table = replace(table, estimates=np.where(bases, 0.0, table.estimates))
            band = None if critical is None else table.errors * [critical.get(name, np.nan) for name in names]
            points = PointSeries(
                heading=source.heading, table=table, margins=table.margins(level), band_margins=band, path=path
            )
            series.append(points)
    return series


def _shown_terms(sources: Sequence[PlotSource], terms: Choice | None, drop: Choice | None) -> list[list[str]]:
    """Each result's plotted coefficients."""
    known = list(dict.fromkeys(term for source in sources for term in source.table.terms))
    owners = {name: owner for source in sources for name, owner in source.owners.items()}
    dropped = set() if drop is None else set(choose(drop, "drop", known, owners))
    chosen = None if terms is None else choose(terms, "terms", known, owners)
    have_paths = all(source.level_terms for source in sources)
    shown = []
    for source in sources:
        own = [term for term in source.table.terms if term not in dropped]
        if chosen is not None:
            present = set(own)
            own = [term for term in chosen if term in present]
        elif have_paths and (first := _first_level_term(source, own)):
            own = first
        else:
            own = [term for term in own if term != INTERCEPT] or own
        shown.append(own)
    count = len({term for own in shown for term in own})
    if not 0 < count <= MOST_POINTS:
        raise FwlError(f"One plot holds from 1 to {MOST_POINTS:,} terms, not {count:,}. Choose some with terms=.")
    return shown


def _first_level_term(source: PlotSource, terms: Sequence[str]) -> list[str]:
    """Those of some coefficients that belong to the first term with levels that has any of them."""
    wanted = set(terms)
    for term in source.level_terms:
        if found := [level.name for level in term.levels if level.name in wanted]:
            return found
    return []


def _paths_through(source: PlotSource, terms: Sequence[str]) -> list[LevelTerm]:
    """Each run of coefficients along levels that holds any of `terms`, with only those and the bases.

    A term such as `i(year, region)` has a run for each region, which takes that name.
    """
    wanted, paths = set(terms), []
    for term in source.level_terms:
        for series, run in groupby(term.levels, key=lambda level: level.series):
            levels = tuple(level for level in run if level.is_base or level.name in wanted)
            if not all(level.is_base for level in levels):
                name = series or ":".join(term.partners) or term.name
                paths.append(replace(term, name=name, levels=levels))
    return paths


def _runs_along_levels(source: PlotSource, terms: Sequence[str]) -> bool:
    """Whether some coefficients all belong to levels of one variable."""
    paths = _paths_through(source, terms)
    on_paths = {level.name for path in paths for level in path.levels}
    return on_paths.issuperset(terms) and len({path.variable for path in paths}) == 1


def _band_critical(source: PlotSource, terms: list[str], level: float, seed: int | None) -> dict[str, float]:
    place_of = {term: place for place, term in enumerate(source.table.terms)}
    places = [place_of[term] for term in terms]
    matrix = None if source.matrix is None else source.matrix[np.ix_(places, places)]
    return dict(zip(terms, simultaneous_critical(level, source.table.df[places], matrix, seed), strict=True))
