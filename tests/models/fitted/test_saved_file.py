"""The file of a fitted projection."""

import contextlib
import json
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy.interpolate import BSpline

import fwl
from fwl.formula import running

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")

FROZEN = Path(__file__).with_name("version_1.fwl")
ROWS = pd.read_csv(FROZEN.with_suffix(".csv"), parse_dates=["date"])
SIGNATURE = b"\x89FWL\r\n\x1a\n"


def opened(path):
    """The header and the arrays, read as the docs say."""
    content = path.read_bytes()
    signature, version, checksum, header, arrays = struct.unpack("<8sIIQQ", content[:32])
    assert (signature, version, checksum, len(content)) == (
        SIGNATURE,
        1,
        zlib.crc32(content[32:]),
        32 + header + arrays,
    )
    return json.loads(content[32 : 32 + header]), content[32 + header :]


def sealed(text, arrays=b""):
    return struct.pack("<8sIIQQ", SIGNATURE, 1, zlib.crc32(text + arrays), len(text), len(arrays)) + text + arrays


@pytest.fixture
def load(tmp_path):
    def of(content):
        (tmp_path / "other.fwl").write_bytes(content)
        return fwl.load(tmp_path / "other.fwl")

    return of


def test_version_1_gives_its_frozen_results(reloaded):
    expected = ROWS[["a_expected", "b_expected"]]
    assert expected.a_expected[:5].isna().tolist() == [False, True, True, True, False]
    assert_close(fwl.load(FROZEN).transform(ROWS), expected)
    assert_close(reloaded(fwl.load(FROZEN)).transform(ROWS), expected)


def test_version_1_keeps_the_meaning_of_all_its_code_and_labels(reloaded):
    fitted, rows = fwl.load(FROZEN.with_name("version_1_code.fwl")), FROZEN.with_name("version_1_code.parquet")
    expected = pd.read_parquet(rows).a_expected
    assert expected.notna().all()
    assert_close(fitted.transform(rows).a, expected)
    assert_close(reloaded(fitted).transform(rows).a, expected)


def test_a_file_owes_nothing_to_formulaics_functions(monkeypatch):
    monkeypatch.setattr("formulaic.transforms.TRANSFORMS", {})
    monkeypatch.setattr("fwl.formula.running._functions", running._functions.__wrapped__)
    rows = FROZEN.with_name("version_1_code.parquet")
    assert_close(fwl.load(rows.with_suffix(".fwl")).transform(rows).a, pd.read_parquet(rows).a_expected)


@pytest.mark.parametrize("code", ["bs(z, df=6)", "cr(z, df=4, constraints='center')", "cc(z, df=4)"])
def test_splines_can_be_applied_by_the_docs_alone(panel, code, tmp_path):
    fitted, new = fwl.Projection(panel, controls=code).fit("a"), np.linspace(0, 12, 25)
    fitted.save(tmp_path / "fit.fwl")
    header, arrays = opened(tmp_path / "fit.fwl")

    def array(reference):
        return np.frombuffer(arrays, "<f8", reference[1], 8 * reference[0])

    (spline,) = header["variables"][0]["learnt"][0]["by_group"]
    t = array(spline["knots"])
    if "degree" in spline:
        basis = BSpline.design_matrix(new, np.pad(t, spline["degree"], "edge"), spline["degree"], True).toarray().T
    else:
        x = t[0] + (new - t[0]) % (t[-1] - t[0]) if spline["cyclic"] else new
        i = np.clip(t.searchsorted(x) - 1, 0, len(t) - 2)
        h = t[i + 1] - t[i]
        basis = [None] + [
            sum(
                s * array(values)[j] + (np.maximum(s, 0) ** 3 - s) * h**2 / 6 * array(curvatures)[j]
                for s, j in (((t[i + 1] - x) / h, i), ((x - t[i]) / h, i + 1))
            )
            for values, curvatures in zip(spline["values"], spline["curvatures"], strict=True)
        ]
    total = 0.0
    for position, coefficients in header["columns"][0]["fitted"]:
        numbers = [basis[int(suffix[1:-1])] for _, suffix in header["parts"][position]["numbers"]]
        total += array(coefficients)[0] * np.prod(numbers, axis=0)
    assert_close(fitted.transform(pd.DataFrame({"z": new, "a": 0.0})).a, -total)


def test_can_be_applied_by_the_docs_alone(panel, tmp_path):
    projection = fwl.Projection(panel.dropna(), controls="x * g", absorb="t[z]")
    projection.fit("a", standardize=True).save(tmp_path / "fit.fwl")
    (header, arrays), row = opened(tmp_path / "fit.fwl"), panel.dropna().iloc[0]

    def array(reference, kind="<f8"):
        return np.frombuffer(arrays, kind, reference[1], 8 * reference[0])

    def level(key):
        ((variable, positions),) = header["keys"][key]
        entry = header["variables"][variable]
        labels = entry["labels"]["values"]
        labels = np.array(labels) if entry["labels"]["type"] == "text" else array(labels, "<i8")
        return labels[array(positions, "<i8")].tolist().index(row[entry["column"]])

    (column,), total = header["columns"], 0.0
    for position, coefficients in column["fitted"]:
        part = header["parts"][position]
        numbers = [row[header["variables"][variable]["column"]] for variable, _ in part["numbers"]]
        total += array(coefficients)[level(*part["keys"]) if part["keys"] else 0] * np.prod(numbers)
    assert_close((row.a - total) * array(column["scales"])[0], projection.residualize("a", standardize=True).a.iloc[0])


def test_is_written_whole_or_not_at_all(tmp_path, monkeypatch):
    fitted, path = fwl.load(FROZEN), tmp_path / "fit.fwl"
    path.write_bytes(b"mine")
    with pytest.raises(fwl.FwlError, match="already exists"):
        fitted.save(path)

    for other, message in [(tmp_path / "none" / "fit.fwl", "no folder"), (tmp_path / ("x" * 300), "Cannot write")]:
        with pytest.raises(fwl.FwlError, match=message):
            fitted.save(other)

    with pytest.raises(fwl.FwlError, match="is a name for rows"):
        fitted.save(tmp_path / "history.csv", force=True)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(fwl.FwlError, match="No space left"):
        fitted.save(path, force=True)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"mine")


@pytest.mark.parametrize("code", ["x.apply(lambda v: v * 2)", "g.str.len()", "bs(x, knots=np.array([0.0]))"])
def test_other_code_is_applied_but_not_saved(panel, code, tmp_path):
    projection = fwl.Projection(panel, controls=code)
    fitted = projection.fit("a")
    assert_close(fitted.transform(panel), projection.residualize("a"))
    with pytest.raises(fwl.FwlError, match="cannot be saved"):
        fitted.save(tmp_path / "fit.fwl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "code",
    [
        "x + np.save('written', 1)",
        "x.to_csv('written')",
        "x + np.load",
        "x.apply(lambda v: v)",
        "np.log(x, z)",
        "np.log(x, out=z)",
        "x + 9 ** 9 ** 9",
        "x + I(9) ** I(10 ** 10)",
        "x == 'a' * 10 ** 10",
        "scale(x, np.ones(2))",
        "np.clip.clip(x)",
        "rank(x)",
        "lag(x)",
        "x +",
        "-" * 5000 + "x",
    ],
    ids=lambda code: code[:30],
)
def test_other_code_is_not_loaded(load, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header, arrays = opened(FROZEN)
    next(one for one in header["variables"] if one["expression"])["expression"] = code
    with pytest.raises(fwl.FwlError, match="holds code that fwl never saves"):
        load(sealed(json.dumps(header).encode(), arrays))
    assert [path.name for path in tmp_path.iterdir()] == ["other.fwl"]


def test_damaged_foreign_and_newer_files(load, tmp_path):
    good = FROZEN.read_bytes()
    for content, message in [
        (b"", "it is empty"),
        (good[:3], "ends after 3 bytes"),
        (good[:-1], "where it should have"),
        (good + b"\0", "where it should have"),
        (good[:16] + b"\xff" * 16 + good[32:], "where it should have"),
        (good[:-9] + b"?" + good[-8:], "checksum"),
        (good.replace(b"\r\n", b"\n"), "text mode"),
        (good[:8] + b"\2" + good[9:], "version 2 of the format.*Upgrade"),
        (pickle.dumps({"a": 1}), "was not saved by fwl"),
        (sealed(b"[" * 100_000), "not JSON"),
        (sealed(b"{}"), "lacks 'kind'"),
    ]:
        with pytest.raises(fwl.FwlError, match=message):
            load(content)
    for path, message in [(tmp_path, "not a file"), (tmp_path / "none", "no such file"), (None, "name of a file")]:
        with pytest.raises(fwl.FwlError, match=message):
            fwl.load(path)


def places_in(value):
    """Every list or dict in a header, with each of its positions or names."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places_in(inner)


def test_any_wrong_entry_is_refused_or_harmless(load):
    (header, arrays), rng = opened(FROZEN), np.random.default_rng(0)
    wrong = [None, -1, 0, 3, 10**30, 1.5, True, "text", [], [0, 1], {}]
    places, refused = list(places_in(header)), 0
    for pick in rng.choice(len(places), 80, replace=False):
        owner, key = places[pick]
        right, owner[key] = owner[key], wrong[rng.integers(len(wrong))]
        refused += 1
        with contextlib.suppress(fwl.FwlError):
            assert load(sealed(json.dumps(header).encode(), arrays)).transform(ROWS).shape == (len(ROWS), 2)
            refused -= 1
        owner[key] = right
    assert refused > 60
