"""Write frozen_conley.json: fixest's Conley errors, with great circles, on made-up places.

python tests/inference/covariance/freeze_conley.py [path to Rscript]
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

FROZEN = Path(__file__).with_name("frozen_conley.json")
# fwl's formula and weights, and then fixest's arguments.
MODELS = {
    "plain": ("y ~ x + z", None, "y ~ x + z"),
    "weighted": ("y ~ x + z", "w", "y ~ x + z, weights = ~w"),
    "absorbed": ("y ~ x + z | g", None, "y ~ x + z | g"),
    "instrumented": ("y ~ [x ~ z] | g", None, "y ~ 1 | g | x ~ z"),
}
CUTOFFS_KM = (100, 250)
SCRIPT = """
places <- read.csv(file("stdin"))
fit <- fixest::feols({model}, data = places, nthreads = 1)
matrix <- fixest::vcov_conley(fit, lat = "lat", lon = "lon", cutoff = {km}, distance = "spherical")
cat(sprintf("%.17g", sqrt(diag(matrix))))
"""


def places(rows=6000):
    rng = np.random.RandomState(0)  # its stream never changes
    frame = pd.DataFrame({"lat": rng.uniform(25, 49, rows), "lon": rng.uniform(-125, -67, rows)})
    frame["z"] = np.sin(frame.lat) + rng.normal(size=rows)
    frame["x"] = frame.z + np.cos(frame.lon / 2) + rng.normal(size=rows)
    frame["y"] = frame.x + np.sin(frame.lat + frame.lon) + rng.normal(size=rows)
    return frame.assign(g=rng.randint(200, size=rows), w=rng.uniform(0.5, 2, rows))


def main(rscript="Rscript"):
    cases, text = [], places().to_csv()
    for name, (_, _, model) in MODELS.items():
        for km in CUTOFFS_KM:
            command = [rscript, "-e", SCRIPT.format(model=model, km=km)]
            printed = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
            cases.append({"model": name, "cutoff_km": km, "se": list(map(float, printed.split()))})
    FROZEN.write_text(json.dumps(cases, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
