"""One side of a formula to its terms. formulaic multiplies the operators out, and never sees the code between them."""

from __future__ import annotations

import math
import re

from fwl.errors import FwlError
from fwl.formula.code_text import as_typed, respaced, tree_of
from fwl.formula.expression import expression
from fwl.formula.lag_call import each_period, mentions_lags
from fwl.formula.level_call import is_level_call, parse_level_call
from fwl.formula.spec import MOST_COLUMNS, Term
from fwl.formula.syntax import VARIABLE, bare_name, is_in_brackets, outline, split_outside
from fwl.formula.variable import Variable, column

# formulaic raises a sum of n terms to the power k by listing all n**k products.
_MOST_PRODUCTS = 200_000
_MOST_BRACKETS = 50
_SYMBOL = r"(?<![\w.])v\d+"
_VARIABLE_OR_BRACKETS = re.compile(rf"(?P<variable>{VARIABLE})|\(_*\)")
# x**2 or (x)**2, which formulaic would take for x.
_POWER_OF_A_VARIABLE = re.compile(rf"[^)\s]\s*\*\*|\(\s*{_SYMBOL}\s*\)\s*\*\*")
_INTERCEPT = ("1",)  # as a product of symbols


def parse_terms(text: str) -> tuple[tuple[Term, ...], bool]:
    """The terms of one side of a formula, lowest degree first, and whether it has an intercept."""
    names = [bare_name(summand) for summand in split_outside(text, "+") if summand != "1"]
    if all(names):  # formulaic takes longer to import than most fits take to run
        return tuple(Term((column(str(name)),)) for name in dict.fromkeys(names)), True
    return _Side(text).terms()


def listed_lags(text: str) -> list[str]:
    """The text of each variable in one such as `lag(x, [1, 2])`; nothing if it lists no periods."""
    if not mentions_lags(text) or bare_name(text):
        return []
    return [as_typed(tree) for tree in each_period(tree_of(text[1:-1] if text.startswith("{") else text), text)]


class _Side:
    """Formula text, and its skeleton: the same text with a symbol such as v0 for each variable."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._symbols: dict[Variable, str] = {}
        self._skeleton = self._with_symbols(text, depth=0)
        self._variables = {symbol: variable for variable, symbol in self._symbols.items()}

    def terms(self) -> tuple[tuple[Term, ...], bool]:
        """The terms, and whether there is an intercept."""
        self._refuse_other_operators()
        if self._count(self._skeleton) > MOST_COLUMNS:
            raise self._too_many()
        products = self._multiplied_out(self._skeleton)
        self._refuse_idle_minus(self._skeleton)
        terms = [self._term(symbols) for symbols in products if symbols != _INTERCEPT]
        return tuple(terms), _INTERCEPT in products

    def _term(self, symbols: tuple[str, ...]) -> Term:
        """The product of some symbols. `i(year, treat)` is one symbol, and two variables."""
        variables = []
        for variable in map(self._variable, symbols):
            variables.append(variable)
            if variable.by_level and variable.by_level.partner:
                variables.append(variable.by_level.partner)
        if len(set(variables)) < len(variables):
            raise FwlError(f"In '{self.text}', i() is multiplied by its own second variable. Write that once.")
        return Term(tuple(variables))

    def _with_symbols(self, text: str, depth: int) -> str:
        if depth > _MOST_BRACKETS:
            raise FwlError(f"Cannot read '{self.text}': its brackets are nested more than {_MOST_BRACKETS} deep.")
        skeleton = ""
        done = 0
        for match in _VARIABLE_OR_BRACKETS.finditer(outline(text)):
            found = text[match.start() : match.end()]
            skeleton += text[done : match.start()]
            if match["variable"]:
                listed = listed_lags(found)
                skeleton += f"({'+'.join(map(self._symbol, listed))})" if listed else self._symbol(found)
            else:
                skeleton += f"({self._with_symbols(found[1:-1], depth + 1)})"
            done = match.end()
        return skeleton + text[done:]

    def _symbol(self, text: str) -> str:
        name = bare_name(text)
        if name:
            variable = column(name)
        elif is_level_call(text):
            variable = parse_level_call(text)
        else:
            code = text[1:-1] if text.startswith("{") else text
            variable = expression(respaced(code))
        symbol = self._symbols.setdefault(variable, f"v{len(self._symbols)}")
        return f" {symbol} "

    def _variable(self, symbol: str) -> Variable:
        return self._variables.get(symbol) or column(symbol)  # formulaic also takes names such as 2x

    def _spelt_out(self, skeleton: str) -> str:
        return re.sub(_SYMBOL, lambda match: self._variable(match[0]).name, " ".join(skeleton.split()))

    def _refuse_other_operators(self) -> None:
        """Refuse what formulaic would take for something else than the user means."""
        text, skeleton = self.text, self._skeleton
        if "^" in skeleton or _POWER_OF_A_VARIABLE.search(skeleton):
            raise FwlError(f"In '{text}', write a power as I(x**2). Cells such as a^b go right of the bar.")
        if "#" in skeleton:
            raise FwlError(f"In '{text}', write Stata's a#b as a:b, a##b as a*b, and i.year#c.x as i(year, x).")
        if re.search(r"[~|]", skeleton):
            raise FwlError(f"Cannot read '{text}': only terms belong here, with no ~ or bar.")
        if re.search(r"(?<!\w)\.(?!\w)", skeleton):
            raise FwlError(f"In '{text}', name the columns instead of '.'; controls= takes a list of names.")
        if stray := re.search(r"[\[{]", skeleton):
            raise FwlError(f"Cannot read '{text}': a {stray[0]} does not belong there. Group terms with ( ).")
        for summand in re.split(r"[-+()]", skeleton):
            symbols = re.findall(_SYMBOL, summand)
            may_repeat = ":" in summand and re.search("[*/]", summand)  # as in a*a:b, which has the term a:b
            if len(set(symbols)) < len(symbols) and not may_repeat:
                name = self._variable(max(symbols, key=symbols.count)).name
                raise FwlError(f"In '{text}', '{name}' times itself would count once. Write a power as I(x**2).")

    def _count(self, skeleton: str) -> int:
        """At least as many terms as some of the skeleton makes, found without listing them. Loosest operator first."""
        if len(operands := split_outside(skeleton, "+-")) > 1:
            return sum(self._count(operand) for operand in operands if operand not in ("", "0", "1"))
        skeleton = skeleton.replace("**", "^").replace("%in%", "/")
        if len(operands := split_outside(skeleton, "*")) > 1:
            return math.prod(self._count(operand) + 1 for operand in operands) - 1
        if len(operands := split_outside(skeleton, "/")) > 1:
            return sum(map(self._count, operands))
        if len(operands := split_outside(skeleton, ":")) > 1:
            return math.prod(map(self._count, operands))
        if len(operands := split_outside(skeleton, "^")) > 1:
            return self._count_power(operands)
        return self._count(operands[0][1:-1]) if is_in_brackets(operands[0]) else 1

    def _count_power(self, operands: list[str]) -> int:
        if len(operands) != 2 or not re.fullmatch(r"[1-9][0-9]?", operands[1]):
            raise FwlError(f"In '{self.text}', ** takes a sum and a small whole number, as in (a + b + c)**2.")
        terms, power = self._count(operands[0]), int(operands[1])
        count = sum(math.comb(terms, size) for size in range(1, power + 1))
        if count > MOST_COLUMNS:
            raise self._too_many()
        if terms**power > _MOST_PRODUCTS:
            raise FwlError(
                f"In '{self.text}', the power {power} of {terms} terms is {terms**power:,} products, and the limit "
                f"is {_MOST_PRODUCTS:,}. Lower the power, or write a*b*c for every interaction."
            )
        return count

    def _too_many(self) -> FwlError:
        return FwlError(
            f"'{self.text}' multiplies out to more terms than the limit of {MOST_COLUMNS:,} columns. "
            "Write a:b for a product alone, and (a + b + c)**2 for all pairs."
        )

    def _multiplied_out(self, skeleton: str) -> list[tuple[str, ...]]:
        """The symbols of each term."""
        from formulaic import Formula

        try:
            products = [term.factors for term in Formula(skeleton)]
        except Exception as error:  # besides its own errors, it lets Python's through
            cause = self._spelt_out(str(error).partition("\n")[0])
            raise FwlError(f"Cannot read '{self.text}': {cause}") from None
        for factors in products:
            is_intercept = tuple(factor.expr for factor in factors) == _INTERCEPT
            if not is_intercept and any(factor.eval_method.value != "lookup" for factor in factors):
                raise FwlError(
                    f"In '{self.text}', a number or a quoted string is not a term. Use I(2*x), or `back quotes`."
                )
        return [tuple(factor.expr for factor in factors) for factors in products]

    def _refuse_idle_minus(self, skeleton: str) -> None:
        """Refuse `a - b` where it removes nothing, since a difference was meant."""
        shown = outline(skeleton)
        for group in re.finditer(r"\((_*)\)", shown):
            self._refuse_idle_minus(skeleton[group.start(1) : group.end(1)])
        for minus in re.finditer(r"-([^-+]+)", shown):
            removed = skeleton[minus.start(1) : minus.end(1)]
            if removed.strip() in ("", "0", "1"):
                continue
            earlier = set(re.findall(r"[\w.]+", skeleton[: minus.start()]))
            if not earlier.intersection(re.findall(r"[\w.]+", removed)):
                raise FwlError(
                    f"In '{self.text}', the minus would remove '{self._spelt_out(removed)}', which is not among the "
                    "terms before it. Write a difference as I(a - b), and put `back quotes` round a name with a minus."
                )
