"""The pictures of who drives the castle-doctrine estimate. Usage: python examples/castle_pictures.py [FOLDER]"""

import sys
from pathlib import Path

import fwl

folder, data = Path(sys.argv[1] if sys.argv[1:] else "."), Path(__file__).with_name("castle.csv")
fit = fwl.regress("l_homicide ~ post | state + year", data, cluster="state")
adopters = fwl.regress("l_homicide ~ post | state + year", data, where="effyear > 0")

adopters.implied_weights("post").plot().savefig(folder / "treated_cells.png", dpi=110)
fit.influence("post", by="state").plot().savefig(folder / "influence.png", dpi=110)
