"""The variance of an outcome between workers and firms, with Kline, Saggio and Sølvsten's leave-out correction."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fwl.checks import one_of, whole_number
from fwl.errors import FwlError, NotEstimable, TooLarge, listing, unknown, warn
from fwl.estimation.components.exact import exact_bias
from fwl.estimation.components.further import FurtherColumns
from fwl.estimation.components.leave_out import LeaveOut, Observed
from fwl.estimation.components.matches import Bias, Matches, Movers, VariancesGiven
from fwl.estimation.components.projected import LEAST_DRAWS, projected_bias
from fwl.estimation.identify import ModelEstimate
from fwl.estimation.level_checks import estimate_with_levels
from fwl.estimation.roles import build_design
from fwl.estimation.solve import Estimate
from fwl.estimation.variation import total_squares
from fwl.formula.code_text import as_spaced_in
from fwl.formula.spec import Absorbed
from fwl.models.regress import Regression
from fwl.projection.effects import Effects
from fwl.projection.sweep import rows_of
from fwl.sample.build import on_rows_of
from fwl.sample.cells import cells_of
from fwl.sample.connected import LEAVE_OUT, connected_part, is_leave_out_set, linked_pair
from fwl.sample.sample import Sample, needs_memory
from fwl.threads import single_blas

DEFAULT_DRAWS = 200
# A way to move the effects that changes no fitted value may spread the workers or firms by this share of its size.
_NO_SPREAD = 1e-6


@dataclass(frozen=True, kw_only=True)
class ComponentOptions:
    """The arguments of `variance_components`, as the user gave them."""

    leave_out: str = "match"
    worker: str | None = None
    firm: str | None = None
    stayers: str = "like-movers"
    draws: int | None = None
    seed: int = 0

    def checked(self) -> ComponentOptions:
        """The same in lower case, or a refusal."""
        return replace(
            self,
            leave_out=one_of(self.leave_out, "leave_out", ("match", "row")),
            stayers=one_of(self.stayers, "stayers", ("like-movers", "independent")),
            draws=None if self.draws is None else whole_number(self.draws, "draws", least=LEAST_DRAWS),
            seed=whole_number(self.seed, "seed", least=0),
        )


@dataclass(frozen=True, kw_only=True)
class Components:
    """A decomposition. Arrays hold var(worker), var(firm) and cov(worker, firm). It holds no rows."""

    formula: str
    worker: str
    firm: str
    options: ComponentOptions  # `draws` are those that were used, and None if the result is exact
    plug_in: np.ndarray
    corrected: np.ndarray
    simulation_errors: np.ndarray
    outcome_variance: float
    borrowed: float  # the part of the correction of var(worker) that stayers borrow from movers
    largest_leverage: float  # of a mover's match
    counts: dict[str, int]
    dropped_rows: dict[str, int]
    notes: list[str]


def decompose(regression: Regression, options: ComponentOptions) -> Components:
    """Fit on the leave-out connected set, take the effects' moments, and subtract what their error adds."""
    options = options.checked()
    _refuse_other_models(regression)
    worker, firm = _worker_and_firm(regression, options)
    with regression.design.sample.checked(), single_blas():
        model, notes = _on_leave_out_set(regression, worker, firm)
        estimate, sample = model.estimate, model.estimate.design.sample
        cells = cells_of(sample)
        weights = np.ones(sample.size) if cells.weights is None else cells.weights
        values = _effects(estimate, worker, firm)
        matches = Matches(cells.effects[worker], cells.effects[firm], weights)
        further = FurtherColumns(estimate, worker, firm)
        observed = _observed(estimate, matches, values, weights)

    with single_blas():
        whole_matches, borrows = options.leave_out == "match", options.stayers == "like-movers"
        left_out = LeaveOut(observed, matches, further, whole_matches=whole_matches, borrows=borrows)
    movers = matches.movers()
    bias, draws = _two_way_bias(movers, left_out.variances, options, threads=sample.threads)
    with single_blas():
        plug_in = matches.moments(values, values)
        corrected = plug_in - bias.values - left_out.further_bias(bias.leverages)

    notes += _doubts(model, fitted_exactly=left_out.fitted_exactly(bias.leverages))
    for note in notes:
        warn(note)
    return Components(
        formula=regression.spec.formula,
        worker=worker.name,
        firm=firm.name,
        options=replace(options, draws=draws),
        plug_in=plug_in,
        corrected=corrected,
        simulation_errors=bias.simulation_errors,
        outcome_variance=total_squares(estimate, model.roles.outcome) / matches.total,
        borrowed=left_out.borrowed(bias.leverages),
        largest_leverage=float((bias.leverages * movers.weights).max()),
        counts={
            "nobs": sample.nobs,
            "workers": len(values[0]),
            "movers": len(movers.worker_weights),
            "firms": len(values[1]),
            "matches": len(matches.weights),
        },
        dropped_rows=sample.dropped_rows,
        notes=notes,
    )


def _refuse_other_models(regression: Regression) -> None:
    sample = regression.design.sample
    if regression.spec.instruments:
        raise FwlError("The leave-out correction is for least squares. Fit the model without instruments.")
    if sample.streamed:
        raise FwlError(f"{needs_memory('variance_components', sample.source)}.")


def _worker_and_firm(regression: Regression, options: ComponentOptions) -> tuple[Absorbed, Absorbed]:
    """The effects that the user named, and otherwise those of `connected=`: the two largest, the worker first."""
    sample, effects = regression.design.sample, regression.design.swept.effects
    pair = None if effects is None else linked_pair(sample.rules, cells_of(sample).effects.values())
    if effects is None or pair is None:
        raise FwlError(
            "variance_components needs two absorbed effects of which neither is nested in the other, "
            "as in 'y ~ x | worker + firm'."
        )

    def named(name: str | None) -> Absorbed | None:
        by_name = {effect.name: effect for effect in regression.spec.effects}
        if name is None:
            return None
        if (found := by_name.get(as_spaced_in(str(name), by_name))) is None:
            raise unknown("absorbed effect", str(name), list(by_name))
        if found not in effects.layout.absorbed:
            raise FwlError(f"'{name}' has no variance of its own: a finer effect of the model spans it.")
        return found

    worker, firm = named(options.worker), named(options.firm)
    worker = worker or next(effect.absorbed for effect in pair if effect.absorbed != firm)
    firm = firm or next(effect.absorbed for effect in reversed(pair) if effect.absorbed != worker)
    if worker == firm:
        raise FwlError(f"worker= and firm= must name different effects, not '{worker.name}' twice.")
    for effect in (worker, firm):
        if effect.slopes:
            raise FwlError(
                f"variance_components takes no slopes on the worker or the firm, as in '{effect.name}': the variance "
                "of their intercepts would depend on where the slope's variable is zero. Absorb the intercepts alone."
            )
    return worker, firm


def _on_leave_out_set(regression: Regression, worker: Absorbed, firm: Absorbed) -> tuple[ModelEstimate, list[str]]:
    """The fit if its rows are leave-out connected. Otherwise the fit with connected='leave-out', and a note of that."""
    sample = regression.design.sample
    if is_leave_out_set(sample, worker, firm):
        _require_several_firms(sample, worker, firm)
        return regression.model, []
    whole = on_rows_of(sample, sample.rules, with_singletons=True)
    smaller = connected_part(whole, LEAVE_OUT, (worker, firm), drop_singletons=True)
    _require_several_firms(smaller, worker, firm)
    note = (
        f"The components are identified only in the leave-out connected set of '{worker.name}' and '{firm.name}', so "
        f"the model was fitted again on its {smaller.nobs:,} observations; the fit has {sample.nobs:,}. "
        "Fit with connected='leave-out' to have the coefficients on the same rows."
    )
    return estimate_with_levels(*build_design(regression.spec, smaller)), [note]


def _require_several_firms(sample: Sample, worker: Absorbed, firm: Absorbed) -> None:
    if sample.levels([firm.key])[0].size < 2:
        raise NotEstimable(
            f"The leave-out connected set has only one level of '{firm.name}': too few levels of '{worker.name}' "
            f"are seen with several. Use more periods, or coarser levels of '{firm.name}'."
        )


def _effects(estimate: Estimate, worker: Absorbed, firm: Absorbed) -> tuple[np.ndarray, np.ndarray]:
    """The worker effects and the firm effects, each up to a constant."""
    swept = estimate.design.swept
    assert swept.effects is not None
    layout = swept.effects.layout
    for effect in (worker, firm):
        if effect not in layout.absorbed or _can_be_moved(swept.effects, effect):
            others = listing(one.name for one in layout.absorbed if one not in (worker, firm))
            raise NotEstimable(
                f"The variance of '{effect.name}' is not identified: part of it can be moved to the further effects "
                f"({others}) with no change in the fit. Absorb only effects that vary within '{worker.name}' and "
                f"'{firm.name}', such as years, and write the others as terms that are zero in a reference period."
            )
    solution = swept.reader.effects_table @ estimate.residual
    return solution[layout.rows(worker)], solution[layout.rows(firm)]


def _can_be_moved(effects: Effects, effect: Absorbed) -> bool:
    """Whether an effect is free to change by more than a constant."""
    free = np.count_nonzero(effects.masses) - effects.rank.value
    if effects.rank.exact and free == len(effects.structure.with_intercepts) - 1:
        return False
    directions = effects.free_directions
    return bool(np.ptp(directions[effects.layout.rows(effect)], axis=0).max() > _NO_SPREAD * np.abs(directions).max())


def _observed(
    estimate: Estimate, matches: Matches, values: tuple[np.ndarray, np.ndarray], weights: np.ndarray
) -> Observed:
    sample = estimate.design.sample
    residuals = rows_of(estimate.design.swept.reader, sample.partition(), estimate.residual, sample.threads)
    fitted = values[0][matches.workers] + values[1][matches.firms]
    fitted -= matches.weights @ fitted / matches.total
    return Observed(
        outcome=fitted[matches.of_row] + residuals,
        residuals=residuals,
        weights=weights,
        own_weights=np.ones(sample.size) if sample.rules.frequency else weights,
    )


def _two_way_bias(
    movers: Movers, variances: VariancesGiven, options: ComponentOptions, *, threads: int
) -> tuple[Bias, int | None]:
    """The exact bias, unless draws are asked for or it is out of reach; and the number of draws."""
    if options.draws is None:
        with suppress(TooLarge):
            return exact_bias(movers, variances), None
    draws = options.draws or DEFAULT_DRAWS
    with single_blas():
        return projected_bias(movers, variances, draws=draws, seed=options.seed, threads=threads), draws


def _doubts(model: ModelEstimate, *, fitted_exactly: int) -> list[str]:
    """What the user must know of the controls to read the components."""
    notes = []
    if model.dropped:
        notes.append(
            f"The components are those of the model without {listing(model.dropped)}, left out as collinear: "
            "whatever the worker and firm effects span of that is counted as theirs."
        )
    if fitted_exactly:
        notes.append(
            f"{fitted_exactly:,} rows or matches alone decide a control or a level of a further effect, so that part "
            "of their error cannot be estimated and is not corrected for. Merge rare categories."
        )
    return notes
