"""What every command shares: help, column globs, notices and failures."""

import errno
import subprocess
import sys

import pytest

from fwl.cli import main
from fwl.cli.failures import plain_failures
from fwl.data.read import File, choose_columns
from fwl.errors import FwlError, warn


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["regress", "--help"]])
def test_help_loads_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fwl", *arguments]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "fwl" in run.stdout
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert not loaded & {"numpy", "pandas", "pyarrow", "numba", "scipy"}


def test_the_list_of_commands_has_whole_sentences(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    listed = capsys.readouterr().out.partition("Commands:")[2]
    assert "overturn" in listed and "..." not in listed


def test_column_globs(tmp_path):
    (path := tmp_path / "a.csv").write_text('Title\nSig_1,sig_2,sig_ret,"a,b",v[1]\n1,2,3,4,5\n')
    file = File(path)
    assert choose_columns(file, ["sig_*"], beside=["sig_ret"]) == ["Sig_1", "sig_2"]
    assert choose_columns(file, ["sig_2, sig_?", "a,b", "v[1]"]) == ["sig_2", "Sig_1", "a,b", "v[1]"]
    with pytest.raises(FwlError, match=r"No column matches 'z\*'"):
        choose_columns(file, ["z*"])


@pytest.mark.parametrize(
    "failure, status, message",
    [
        (FwlError("No column '\x1b[2J'."), 1, "Error: No column '\\x1b[2J'.\n"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "Error: No space left on device.\n"),
        (KeyError("k"), 1, "Error: A fault in fwl (KeyError: 'k'). Set FWL_TRACEBACK=1 to see where.\n"),
        (BrokenPipeError(), 1, ""),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_failure_is_one_message(capsys, monkeypatch, failure, status, message):
    monkeypatch.delenv("FWL_TRACEBACK", raising=False)
    with pytest.raises(SystemExit) as ended, plain_failures():
        raise failure
    assert (ended.value.code, *capsys.readouterr()) == (status, "", message)


def test_a_notice_is_one_line_and_given_once(capsys):
    with plain_failures():
        for _ in range(2):
            warn("Two rows\nwere dropped.")
    assert capsys.readouterr() == ("", "Warning: Two rows were dropped.\n")


@pytest.mark.parametrize("option, refused", [("--weights", True), ("--cluster", False)])
def test_only_an_option_that_takes_several_values_may_be_repeated(option, refused, capsys):
    with pytest.raises(SystemExit):
        main(["regress", "absent.csv", "y ~ x", option, "a", f"{option}=b"])
    assert (f"{option} was given 2 times" if refused else "There is no file") in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["regress", "a.csv"], "Missing argument 'FORMULA'"),
        (["fama-macbeth", "a.csv", "y ~ x"], "Missing option '--time'"),
        (["screen", "a.csv", "--y", "ret"], "Missing option '--signals'"),
        (["regress", "a.csv", "y ~ x", "--lags", "1.5"], "Invalid value for '--lags'"),
        (["regress", "a.csv", "y ~ x", "--format", "word"], "Invalid value for '--format'"),
    ],
)
def test_a_wrong_command_line_has_status_two(arguments, message, capsys):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    assert ended.value.code == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("flags, dayfirst", [([], None), (["--dayfirst"], True), (["--monthfirst"], False)])
def test_a_pair_of_flags_is_none_unless_one_is_given(flags, dayfirst, monkeypatch):
    files = []
    monkeypatch.setattr("fwl.regress", lambda formula, file, **_: files.append(file) or sys.exit())
    with pytest.raises(SystemExit):
        main(["regress", "a.csv", "y ~ x", "--format", "JSON", *flags])
    assert files[0].dayfirst is dayfirst


def test_a_small_command_loads_only_what_it_uses(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,x,g\n1,0,a\n4,1,b\n3,2,a\n10,3,b\n2,5,a\n")
    code = (
        "import sys, fwl.cli\n"
        "try: fwl.cli.main()\n"
        "finally: print(*sys.modules); import numpy.testing; numpy.testing.assert_equal(1, 1)"
    )
    run = subprocess.run([sys.executable, "-c", code, "regress", path, "y ~ x"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    loaded = set(run.stdout.splitlines()[-1].split())
    assert "scipy.special._ufuncs" in loaded
    assert not loaded & {"scipy.special", "fwl.api.table", "fwl.api.fits"}
    assert not loaded & {"pandas", "formulaic", "rich", "matplotlib", "numpy.f2py.rules", "numpy.testing._private"}
