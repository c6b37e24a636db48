"""Keeping text that a spreadsheet would run as a formula from running. Both patterns suit `re` and Arrow."""

import re

FORMULA = r"^(?:[ \t\r\n]*[-=+@].|[\t\r])"
HARMLESS = r"^[ \t]*[-+] ?(?:[$€£¥]?[\d.,][\d.,' " + "\u00a0\u202f" + r"]*(?:[eE][-+]?\d+)?[%$€£¥]?|[Ii]nf|[-+]*) *$"


def defuse(text: str) -> str:
    """Put an apostrophe before text that would run as a formula. Signed numbers stay as they are."""
    return "'" + text if re.search(FORMULA, text, re.DOTALL) and not re.search(HARMLESS, text) else text
