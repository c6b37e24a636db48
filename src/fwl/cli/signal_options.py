"""What the commands that work group by group share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from fwl.cli.options import Controls, Input, Threads, Weights, WhereOption, text_option

if TYPE_CHECKING:
    from fwl.projection.grouped.partialling import Partialling

MinSize = Annotated[int | None, text_option("N", "Leave out groups with fewer usable rows.", "--min-size")]
Horizon = Annotated[
    int | None, text_option("H", "Periods that each return spans. Default: found from the slopes.", "--horizon")
]
Lags = Annotated[int | None, text_option("N", "Newey-West lags; 0 is classical. Default: from the periods.", "--lags")]


@dataclass(frozen=True)
class PartiallingOptions:
    """What is partialled out, and within which groups. The fields are arguments of `fwl.Projection`."""

    controls: Controls = None
    absorb: Annotated[
        str | None, text_option("EFFECTS", 'Effects to absorb, as in "sector + country".', "--absorb")
    ] = None
    by: Annotated[str | None, text_option("COLUMN", "Project within each of its groups, such as dates.", "--by")] = None
    where: WhereOption = None
    weights: Weights = None
    min_size: MinSize = None
    threads: Threads = None

    def model(self, data: Input, **lag_ids: str | None) -> Partialling:
        """These options, parsed against the file's columns. `lag_ids` are the unit, time and step of lags."""
        from fwl.models.panel import parse_partialling

        return parse_partialling(
            data.file, self.controls, self.absorb, self.weights, self.by, self.min_size, where=self.where, **lag_ids
        )
