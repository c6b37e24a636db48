"""What formula text means, before any model is fitted."""

import numpy as np
import pytest

from fwl.data.table import Table
from fwl.formula.expression import expression
from fwl.formula.parse import parse_effects
from fwl.sample.values import Values


def test_an_effect_written_twice_has_all_its_slopes():
    assert [effect.name for effect in parse_effects("a^b[t] + b^a[s]")] == ["a^b[t, s]"]


@pytest.mark.parametrize(
    ("code", "required"),
    [("x.fillna(0) + z", ("z",)), ("x.fillna(0) + (x > 0)", ("x",)), ("np.where(x.isna(), 0, x > 0) + (x > 1)", ())],
)
def test_a_gap_drops_the_row_unless_the_code_deals_with_it(code, required):
    assert expression(code).required == required


def test_a_product_of_whole_numbers_does_not_wrap_round():
    values = Values(Table({"k": np.array([3, 2**40])}), {})
    assert values.number(expression("k * k")).at(None).tolist() == [9.0, 2.0**80]
