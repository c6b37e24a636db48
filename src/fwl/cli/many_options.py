"""The options that make several models of one call, and adjust their p-values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from fwl.cli.failures import notice, notice_of_dropped
from fwl.cli.options import Input, ModelOptions, refuse_without, text_option
from fwl.cli.parameters import Option
from fwl.errors import listing

if TYPE_CHECKING:
    from fwl.api.fit import Fit
    from fwl.api.fits import Fits

_MOST_NOTICES = 5


@dataclass(frozen=True)
class ManyModelOptions:
    """What `fwl.regress_many` takes beyond `fwl.regress`, and what `Fits.adjust` takes."""

    split: Annotated[
        str | None, text_option("COLUMN", 'Fit each model in each level of a column or of cells "a^b".', "--split")
    ] = None
    full_sample: Annotated[bool, Option("--full-sample", help="With --split, fit on all the rows too.")] = False
    common_sample: Annotated[bool, Option("--common-sample", help="Use only the rows that every model can.")] = False
    adjust: Annotated[
        str | None,
        text_option("METHOD", "Adjust p-values across the models: romano-wolf, holm, bonferroni, bh, by.", "--adjust"),
    ] = None
    adjust_terms: Annotated[
        str | None, text_option("TERMS", "The family of tests. Default: all but the intercept.", "--adjust-terms")
    ] = None

    def check(self, *, several: bool) -> None:
        """Refuse options that would be ignored. `several` says whether the formulas stand for several models."""
        if self.split is None:
            refuse_without("--split", full_sample=self.full_sample)
        if not several:
            refuse_without("several formulas or a stepwise one", common_sample=self.common_sample)
        if self.adjust is None:
            refuse_without("--adjust", adjust_terms=self.adjust_terms)

    @property
    def draws(self) -> bool:
        """Whether the adjustment is one that draws at random."""
        from fwl.inference.multiple_testing import METHODS_WITH_SCORES, ROMANO_WOLF, adjustment

        return self.adjust is not None and adjustment(self.adjust, METHODS_WITH_SCORES) == ROMANO_WOLF

    def fit(self, formulas: Sequence[str], data: Input, model: ModelOptions, draws: Mapping[str, Any]) -> Fits[Fit]:
        """Run the regressions, and adjust their p-values if that was asked for."""
        import fwl

        fits = fwl.regress_many(
            formulas,
            data.file,
            split=self.split,
            full_sample=self.full_sample,
            common_sample=self.common_sample,
            **model.arguments(" ".join(formulas)),
        )
        return fits if self.adjust is None else fits.adjust(self.adjust, self.adjust_terms, **draws)


def notices_of_dropped(fits: Mapping[str, Fit]) -> None:
    """Tell of the rows that models lost, which a table does not."""
    from fwl.present.many import rows_lost

    losers: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for label, fit in fits.items():
        if lost := tuple(rows_lost(fit.dropped_rows).items()):
            losers.setdefault(lost, []).append(label)
    for lost, labels in list(losers.items())[:_MOST_NOTICES]:
        notice_of_dropped(dict(lost), "Rows dropped" + f" from {listing(labels, 2)}" * (len(labels) < len(fits)))
    if others := sum(map(len, list(losers.values())[_MOST_NOTICES:])):
        notice(f"Rows were dropped from {others:,} more models. --format json has the counts.")
