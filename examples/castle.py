"""The effect of castle-doctrine laws on homicide, and the picture in docs/staggered.md."""

from pathlib import Path

import fwl

ROOT = Path(__file__).parent.parent

result = fwl.did("l_homicide ~ post | state + year", ROOT / "examples" / "castle.csv")
print(result, result.by_event(lags=4), result.pretrend(), result.bacon(), sep="\n\n")
result.plot(lags=4).savefig(ROOT / "docs" / "images" / "staggered.png", dpi=110)
