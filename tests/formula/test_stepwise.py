"""A formula that stands for several models."""

import pytest

from fwl import FwlError
from fwl.formula.stepwise import stands_for_several, written_models


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("y~x", ["y ~ x"]),
        ("y1 + np.log(a + b) ~ x", ["y1 ~ x", "np.log(a + b) ~ x"]),
        ("c(y1, `y, 2`) ~ x", ["y1 ~ x", "`y, 2` ~ x"]),
        ("sw(y1, y2) ~ x", ["y1 ~ x", "y2 ~ x"]),
        ("y1, y2, y1 ~ x", ["y1 ~ x", "y2 ~ x"]),
        ("y ~ x + csw0(a, b + c) + z", ["y ~ x + z", "y ~ x + a + z", "y ~ x + a + b + c + z"]),
        ("y ~ csw(a, poly(b, 2))", ["y ~ a", "y ~ a + poly(b, 2)"]),
        ("y ~ sw0(a, b) | f", ["y ~ 1 | f", "y ~ a | f", "y ~ b | f"]),
        ("y ~ sw0(a) + x", ["y ~ x", "y ~ a + x"]),
        ("y ~ 0 + sw0(a) + x", ["y ~ 0 + x", "y ~ 0 + a + x"]),
        ("y ~ mvsw(a, b)", ["y ~ 1", "y ~ a", "y ~ b", "y ~ a + b"]),
        ("y ~ x | csw0(f, g[t])", ["y ~ x", "y ~ x | f", "y ~ x | f + g[t]"]),
        ("y ~ x | t^sw(f, g)", ["y ~ x | t^f", "y ~ x | t^g"]),
        ("y ~ x:csw(a, b)", ["y ~ x:a", "y ~ x:(a + b)"]),
        ("y ~ x*(z + sw(a, b))", ["y ~ x*(z + a)", "y ~ x*(z + b)"]),
        ("y ~ x + [d ~ csw(z, w)]", ["y ~ x + [d ~ z]", "y ~ x + [d ~ z + w]"]),
        ("y ~ sw0(a) + [d ~ z]", ["y ~ [d ~ z]", "y ~ a + [d ~ z]"]),
        ("y ~ x | sw0(f) | d ~ z", ["y ~ x | d ~ z", "y ~ x | f | d ~ z"]),
        ("y ~ sw(a, b) | sw(f, g)", ["y ~ a | f", "y ~ a | g", "y ~ b | f", "y ~ b | g"]),
        ("y ~ sw(a, csw(b, c))", ["y ~ a", "y ~ b", "y ~ b + c"]),
        ("y ~ sw + `sw(a)` + I(g == 'sw(a, b)') + asw(x)", ["y ~ sw + `sw(a)` + I(g == 'sw(a, b)') + asw(x)"]),
    ],
)
def test_expansion(written, expected):
    assert [model.formula for model in written_models(written, None)] == expected
    assert stands_for_several(written) == (len(expected) > 1)


def test_lists_and_controls():
    models = written_models(["y ~ x", "z ~ x", "y ~ x"], "csw0(a, b)")
    assert models == [(formula, controls) for formula in ("y ~ x", "z ~ x") for controls in ("", "a", "a + b")]
    assert written_models("y ~ x", ["sw(a, b)"]) == [("y ~ x", ("sw(a, b)",))]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("csw(y1, y2) ~ x", "cannot stand left"),
        ("y ~ sw(a, , b)", "empty step"),
        ("y ~ sw()", "empty step"),
        ("y ~ x:sw0(a)", "cannot be part of a product"),
        ("y ~ sw(a, b", "closing"),
        (f"y ~ mvsw({', '.join(f'x{j}' for j in range(60))})", "limit is 1,000"),
        ("y ~ " + " + ".join(f"sw(a{j}, b{j})" for j in range(40)), "limit is 1,000"),
        ([], "an empty list"),
        (["y ~ x", 3], "not 3"),
    ],
)
def test_refusals(written, cause):
    with pytest.raises(FwlError, match=cause):
        written_models(written, None)
