"""What each of several models is called."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fwl.formula.spec import Spec
from fwl.formula.stepwise import WrittenModel

FULL_SAMPLE = "full sample"


@dataclass(frozen=True, kw_only=True)
class ModelName:
    """What tells one model from the others."""

    label: str  # no other model has it
    legend: str  # as short as tells it from the others
    formula: str
    outcome: str
    sample: str  # the subsample; "" without a split
    rows: bytes = b""  # once it is fitted, a digest of its rows
    nobs: int = 0

    def answers_to(self, text: str) -> bool:
        """Whether some text is one of these names, or the subsample's level alone, however it is spaced."""
        names = (self.label, self.formula, self.outcome, self.sample, self.sample.partition(" = ")[2])
        return text.replace(" ", "") in {name.replace(" ", "") for name in names if name}


def named_models(written: Sequence[WrittenModel], specs: Sequence[Spec], samples: Sequence[str]) -> list[ModelName]:
    """The names of each model in each subsample, one subsample after another."""
    labels = _labels(written, specs)
    legends = _differences(specs)
    if len(set(legends)) < len(legends):
        legends = labels
    if len(specs) == 1:
        labels = legends = ["" if any(samples) else written[0].formula]
    return [
        ModelName(
            label=_joined(label, sample),
            legend=_joined(legend, sample),
            formula=spec.formula,
            outcome=spec.outcome.name,
            sample=sample,
        )
        for sample in samples
        for label, legend, spec in zip(labels, legends, specs, strict=True)
    ]


def _labels(written: Sequence[WrittenModel], specs: Sequence[Spec]) -> list[str]:
    """The outcomes if nothing else differs, and otherwise the formulas, with the controls if those differ."""
    outcomes = [spec.outcome.name for spec in specs]
    rest = {(spec.terms, spec.effects, spec.intercept) for spec in specs}
    if len(rest) == 1 and len(set(outcomes)) == len(outcomes):
        return outcomes
    if len({model.controls for model in written}) == 1:
        return [model.formula for model in written]
    return [f"{model.formula}; controls: {model.controls or 'none'}" for model in written]


def _differences(specs: Sequence[Spec]) -> list[str]:
    """What each model has that some other lacks."""
    outcomes_differ = len({spec.outcome for spec in specs}) > 1
    terms = [[term.name for term in spec.terms] for spec in specs]
    effects = [[effect.name for effect in spec.effects] for spec in specs]
    in_all = set(terms[0]).intersection(*terms)
    terms_differ, effects_differ = (len(set(map(frozenset, names))) > 1 for names in (terms, effects))
    found = []
    for spec, own_terms, own_effects in zip(specs, terms, effects, strict=True):
        added = " + ".join(name for name in own_terms if name not in in_all)
        parts = [
            spec.outcome.name if outcomes_differ else "",
            (f"with {added}" if added else "base") if terms_differ else "",
            (f"net of {' + '.join(own_effects)}" if own_effects else "no effects") if effects_differ else "",
        ]
        found.append(", ".join(filter(None, parts)))
    return found


def _joined(model: str, sample: str) -> str:
    return "; ".join(filter(None, (model, sample)))
