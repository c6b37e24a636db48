"""How the files called version_1 were made. Never make them again: they stand for files that users hold.

The expected results come from `residualize(fit_on=)`, which reads no saved file.
"""

import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import fwl

HERE = Path(__file__).parent
MODEL = {
    "controls": "scale(np.log(z)) + x + twice_x + winsorize(w, 0.1) + poly(v, 2) + poly(s, 2, raw=True) + C(flag)"
    " + bs(u, df=4) + cr(r, df=3, constraints='center') + cc(q, df=3) + `odd name`.fillna(0) + i(rel, x, ref=nan)",
    "absorb": "sector[t] + firm",
    "by": "date",
}
OPTIONS = {"transform": "winsorize", "proportion": 0.9, "standardize": True}

# Every piece of code that a file may hold. Each reads a column of its own, which `{}` stands for.
CODE = [
    *(f"{name}({{}})" for name in ["exp10", "log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt"]),
    *(f"np.{name}({{}})" for name in ["log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "square"]),
    *(f"np.{name}({{}})" for name in ["cbrt", "sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh", "arcsinh"]),
    *(f"{name}(9 * {{}} - 5)" for name in ["abs", "np.abs", "np.sign", "np.floor", "np.ceil"]),
    *(f"np.{name}({{}}, 0.5)" for name in ["minimum", "maximum", "power"]),
    *(f"I((9 * {{}} - 5) {operator} 2)" for operator in ["/", "//", "%", "**", "<", "<=", ">", ">="]),
    *(f"I(({{}} > 0.5) {operator} ~(whole != 2))" for operator in ["&", "|", "==", "+"]),
    *(f"{name}({{}})" for name in ["center", "scale", "standardize", "winsorize"]),
    *(f"bs({{}}, df=4, extrapolation='{rule}')" for rule in ["clip", "zero"]),
    *(f"cs({{}}, df=3, constraints='center', extrapolation='{rule}')" for rule in ["clip", "zero"]),
    *["np.clip({}, 0.3, 0.6)", "np.where({} < np.e / np.pi - 0.4, -whole, +1)", "I(({} - 0.5).abs())"],
    *["{}.between(0.3, 0.6)", "{}.clip(0.3, upper=0.6)", "cc({}, df=2)", "cr({}, df=3, extrapolation='na')"],
    *["bs({}, df=3, degree=0)", "bs({}, df=4, degree=2, include_intercept=True)", "I(whole.isin([1, 3]) * {})"],
    *["I(gappy.isna() * {})", "I(gappy.notna() * {})", "I(np.isnan(gappy) * {})", "I(np.isfinite(gappy) * {})"],
    *["I(word.isin(['p', 'r']) * {})", "I((word > 'p') * {})", "I((rating > 'low') * {})", "I(({} < np.inf) * whole)"],
    "I(date.isin(['2024-02-29']) * {})",
    *["I((moment > '2024-03-01') * {})", "I(np.where(whole > 1, np.nan, 1) * 0 == 0):{}"],
    *(f"I(moment.dt.{name} * {{}})" for name in ["year", "quarter", "month", "day", "dayofweek", "weekday"]),
    *(f"I(moment.dt.{name} * {{}})" for name in ["day_of_week", "day_of_year", "dayofyear", "hour", "minute"]),
]
# The types of labels that the first file lacks.
LABELS = {
    "bytes": [b"\xff", b"a"],
    "decimal": [Decimal("1.50"), Decimal("-0.01")],
    "uint64": np.array([1, 2**63 + 1], np.uint64),
    "date": [datetime.date(1969, 1, 1), datetime.date(2024, 2, 29)],
    "time": [datetime.time(9, 30), datetime.time(16)],
    "zoned": pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
    "duration": pd.to_timedelta([1, 90], "s"),
}


def freeze_code_and_labels():
    rng, rows = np.random.default_rng(2), 612
    data = pd.DataFrame({f"x{j}": rng.uniform(0.1, 1, rows).round(3) for j in range(len(CODE))})
    data = data.assign(**{name: pd.Series(ids).array[rng.integers(0, 2, rows)] for name, ids in LABELS.items()})
    data["a"], data["whole"], data["gappy"] = (
        rng.normal(size=rows),
        rng.integers(0, 4, rows),
        rng.choice([1, np.nan], rows),
    )
    data["word"] = rng.choice(list("pqr"), rows)
    data["rating"] = pd.Categorical.from_codes(rng.integers(0, 3, rows), ["low", "mid", "high"], ordered=True)
    data["moment"] = pd.Timestamp("2023-06-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(0, 10**6, rows), "min")
    data["old"] = np.arange(rows) < 600
    for j, code in enumerate(CODE):
        if "df=" in code and "'na'" not in code:
            data.loc[[600, 601], f"x{j}"] = [-0.2, 1.4]  # beyond the bounds
    controls = " + ".join(code.format(f"x{j}") for j, code in enumerate(CODE))
    model = {"controls": controls, "absorb": list(LABELS)}
    fwl.Projection(data[data.old], **model).fit("a").save(HERE / "version_1_code.fwl")
    data["a_expected"] = fwl.residualize(data, ["a"], **model, fit_on="old").a
    new = data[~data.old].drop(columns="old")
    pq.write_table(
        pa.Table.from_pandas(new, preserve_index=False).replace_schema_metadata(),
        HERE / "version_1_code.parquet",
        write_statistics=False,
    )


def freeze_model():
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


if __name__ == "__main__":
    freeze_model()
    freeze_code_and_labels()
