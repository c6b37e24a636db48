"""The theorem on four rows. Usage: python examples/four_rows.py [PICTURE]"""

import sys

import pandas as pd

import fwl

data = pd.DataFrame({"x": [0, 1, 2, 3], "z": [0, 1, 0, 1], "y": [1, 4, 3, 10]}, index=list("ABCD"))

explanation = fwl.regress("y ~ x + z", data).explain("x")
print(explanation)
explanation.plot().savefig(sys.argv[1] if sys.argv[1:] else "four_rows.png", dpi=130)
