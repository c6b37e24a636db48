"""The tutorial's pictures of Grunfeld's data. Usage: python examples/grunfeld_pictures.py [FOLDER]"""

import sys
from pathlib import Path

import fwl

folder = Path(sys.argv[1] if sys.argv[1:] else ".")
fit = fwl.regress("invest ~ value + capital | firm + year", Path(__file__).with_name("grunfeld.csv"), cluster="firm")

fit.partial("value").plot(label="firm + year").savefig(folder / "added_variable.png", dpi=110)
fit.omitted_bias("value").plot().savefig(folder / "waterfall.png", dpi=110)
fit.sensitivity("value", benchmark="capital", multiples=(0.25, 0.5)).plot().savefig(folder / "contours.png", dpi=110)
