"""Run the Python in the README and the docs, and check the figures that the pages print.

A block after the line `<!-- no-run -->` is left out.
"""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from fwl.cli import main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(<!-- no-run -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]

# By page: words on it, with figures worked out from the names that its code leaves behind.
FIGURES = {
    "README.md": [
        "slope {fit.coef().x:.0f}, standard error {fit.se().x:.0f}",
        "the outcome alone gives {fit.explain('x').table().slope.outcome_only:.1f}",
        "an error of {fit.explain('x').table().std_error.both_naive_df:.2f}",
    ],
    "tutorial.md": [
        "| the same, as any software reports it | 2 | {explanation.table().std_error.both_naive_df:.4f} |",
        "| {explanation.table().slope.outcome_only:.1f} | {explanation.table().std_error.outcome_only:.4f} |",
        "| 2 | {explanation.table().std_error.regressor_only:.4f} |",
        "p = {fwl.regress('y ~ x + z', data).f_test('z').pvalue:.4f}",
        "the equivalent of {fit.df()['value'] + 1:.1f} of the 11 firms",
        "The coefficient is {partial.slope:.4f}. Only {partial.surviving:.0%} of the variation",
        "the slope is {bias.short:.4f}. `capital` accounts for {bias.shares[0]:.3f} of that",
        "the other way by {-bias.shares[1]:.3f}",
        "F(19, 188) = {(test := fwl.compare(no_years, fit)).classical.statistic:.2f} and",
        "p = {test.classical.pvalue:.2f}.",
        "the coefficient by {test.table().variance_inflation['value']:.2f}",
        "shifts it by {test.table()['shift']['value']:.3f}",
        "would have to explain {sensitivity.robustness_value:.1%}",
        "would leave at least {sensitivity.table().estimate.iloc[1]:.3f}",
    ],
    "staggered.md": [
        "# {result.coef().post:.4f}, with a standard error of {result.se().post:.4f}",
        "# event times {result.by_event().table().index[0]} to {result.by_event().table().index[-1]}",
        "# {result.by_cohort().table().index[0]} to {result.by_cohort().table().index[-1]}",
        "F({(test := result.pretrend()).df_num}, {test.df_den:.1f}) = {test.statistic:.2f}, p = {test.pvalue:.2f}",
        *(
            "| {kind.name} | {kind.weight:.5f} | {kind.estimate:.4f} |".replace("kind", f"bacon.by_kind().iloc[{row}]")
            for row in range(3)
        ),
        "These add up to {result.two_way().coef().post:.5f}",
    ],
    "double-selection.md": [
        "# {fit.coef().e401k:.2f}, with a standard error of {fit.se().e401k:.2f}",
        "# {len(fit.selected)} of the {fit.to_dict()['candidates']} columns",
        "# {fit.selected_for['e401k']}",
    ],
    "experiments.md": [
        "# {result.coef().train:.3f}, with a standard error of {result.se().train:.3f}",
        "# {result.variance_saved().train:.0%} of that",
    ],
    "howto-paper.md": [
        "It has {states.sid.nunique()} US states from {states.year.min()} to {states.year.max()}",
        "of which {states.sid[passed.notna()].nunique()} passed",
        "the same {fits[0].nobs} rows, and the fall from {fits[0].coef().post:.3f} to {fits[2].coef().post:.3f}",
        "not jointly significant: p = {before.pvalue:.2f}",
        "the mean is {after.estimate[0]:.3f}",
        "interval from {after.conf_low[0]:.3f} to {after.conf_high[0]:.3f}",
        "the equivalent of {fits[0].df().post + 1:.0f} of the 50",
    ],
    "howto-signals.md": [
        "{factors.shape[1]} factors and {excess.shape[1]} US portfolios, from {wide.index[0]:%Y}",
        "to {wide.index[-1]:%B %Y}",
        *(
            "| `{net.term[i]}` | {raw.statistic[i]:.1f} | {net.statistic[i]:.1f} | {net.q_value[i]:.2f} | "
            "{net.rank_ic[i]:.3f} | {net.surviving_share[i]:.2f} |".replace("[i]", f"[{row}]")
            for row in range(4)
        ),
        "a pooled t of {recent.statistic[0]:.1f} and a Fama-MacBeth t of {recent.fm_statistic[0]:.1f}",
        "`signs_differ` is {recent.signs_differ[0]}",
        "its t is {decay.statistic[(decay.horizon == 36) & (decay.term == 'momentum')].item():.1f}",
        "and {naive.statistic[0]:.1f} if the months",
        "earns {risk.coef()['scale(momentum)']:.2f}% a month (t = {risk.tstat()['scale(momentum)']:.1f})",
        "F({grs.df_num}, {grs.df_den}) = {grs.statistic:.2f} and p = {grs.pvalue:.0e}",
        *(
            "| `F` | {premia.F:.3f} | {second.se().F:.3f} | {shanken.F:.3f} |".replace("F", factor)
            for factor in ("MktRF", "SMB", "HML", "Mom")
        ),
    ],
}


def check_asset_pricing(names):
    """The how-to's GRS test is the textbook's, and its two passes are those of linearmodels."""
    from linearmodels.asset_pricing import LinearFactorModel

    returns, factors = names["excess"][names["assets"]].to_numpy(), names["factors"][names["three"]].to_numpy()
    (months, assets), means = returns.shape, factors.mean(axis=0)
    design = np.column_stack([np.ones(months), factors])
    slopes = np.linalg.lstsq(design, returns)[0]
    alphas, residuals = slopes[0], returns - design @ slopes
    mispricing = alphas @ np.linalg.solve(np.cov(residuals.T, ddof=0), alphas)
    squared_sharpe = means @ np.linalg.solve(np.cov(factors.T, ddof=0), means)
    expected = (months - assets - len(means)) / assets * mispricing / (1 + squared_sharpe)
    assert names["grs"].statistic == pytest.approx(expected, rel=1e-9)

    peer = LinearFactorModel(names["excess"], names["factors"]).fit()
    np.testing.assert_allclose(names["premia"], peer.risk_premia, rtol=1e-9)
    np.testing.assert_allclose(names["shanken"], peer.risk_premia_se, rtol=0.04)


def check_commands(text, names, capsys):
    """The paper's commands write both files, and print the figures that its Python gave."""
    outputs = [Path("castle.tex"), Path("castle.pdf")]
    for path in outputs:
        path.write_bytes(b"")
    for command in re.findall(r"^fwl (.*)", text.replace("\\\n", ""), re.MULTILINE):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(command))
        assert not ended.value.code
    printed = capsys.readouterr().out
    assert f"{names['before'].pvalue:.4f}" in printed
    assert f"{names['after'].estimate[0]:.4f}" in printed
    assert f"{names['fits'][2].coef().post:.3f}" in outputs[0].read_text("utf-8")
    assert outputs[1].read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs_and_gives_the_figures(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    try:
        for block in BLOCK.finditer(text):
            if not block[1]:
                # Leading blank lines make a traceback point at the page's own line.
                exec(compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec"), namespace)
    finally:
        plt.close("all")
    for words in FIGURES.get(page.name, []):
        assert eval(f'f"{words}"', namespace) in " ".join(text.split())
    if page.name == "howto-signals.md":
        check_asset_pricing(namespace)
    if page.name == "howto-paper.md":
        check_commands(text, namespace, capsys)


def anchors_of(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")):
        for link in re.findall(r"\]\((?!https://)([^) ]+)\)", FENCED.sub("", page.read_text("utf-8"))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken, "\n".join(broken)
