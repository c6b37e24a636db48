"""How version_1.fwl and version_1.csv were made. Never make them again: they stand for files that users hold.

The expected results come from `residualize(fit_on=)`, which reads no saved file.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import fwl

HERE = Path(__file__).parent
MODEL = {
    "controls": "scale(np.log(z)) + x + twice_x + winsorize(w, 0.1) + poly(v, 2) + poly(s, 2, raw=True) + C(flag)"
    " + bs(u, df=4) + cr(r, df=3, constraints='center') + cc(q, df=3) + `odd name`.fillna(0) + i(rel, x, ref=nan)",
    "absorb": "sector[t] + firm",
    "by": "date",
}
OPTIONS = {"transform": "winsorize", "proportion": 0.9, "standardize": True}

if __name__ == "__main__":
    rng, rows = np.random.default_rng(1), 640
    data = pd.DataFrame({name: rng.random(rows).round(3) + 1 for name in [*"abxzwvsurq", "odd name"]})
    data["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 2, rows), "D")
    data["sector"], data["firm"] = rng.choice(["tech", "énergie", "banks"], rows), rng.integers(100, 112, rows)
    data["flag"], data["rel"] = rng.random(rows) < 0.5, rng.choice([1, 2, np.inf, np.nan], rows)
    data["t"], data["twice_x"] = np.where(data.sector == "banks", 3, rng.integers(0, 5, rows)), 2 * data.x
    data.loc[::7, "b"] = data.loc[::5, "odd name"] = np.nan
    data["old"] = np.arange(rows) < 600
    data.loc[601, "firm"], data.loc[602, "twice_x"], data.loc[603, ["sector", "t"]] = 99, 0.0, ["banks", 4]
    fwl.Projection(data[data.old], **MODEL).fit(["a", "b"], **OPTIONS).save(HERE / "version_1.fwl")
    expected = fwl.residualize(data, ["a", "b"], **MODEL, **OPTIONS, fit_on="old").add_suffix("_expected")
    data.join(expected)[~data.old].drop(columns="old").to_csv(HERE / "version_1.csv", index=False)
