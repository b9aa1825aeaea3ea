"""No command writes over an input, a failed save keeps the run, and Ctrl-C is never swallowed."""

import errno
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from sklearn.model_selection import GridSearchCV

from bcart_jax import load
from bcart_jax._cli import main
from bcart_jax._estimators import watching
from bcart_jax._io import files
from tests.small_fits import SHORT_FLAGS, assert_same_draws, regressor, steps_table, unconverged

pytestmark = unconverged
X, y = steps_table()


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


@pytest.fixture(autouse=True)
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    X.assign(y=y).to_csv("t.csv", index=False)
    Path("settings.json").write_text("{}")
    model.save("m.npz")
    for name, original in ("hard.csv", "t.csv"), ("hard.svg", "settings.json"), ("m.html", "m.npz"):
        os.link(original, name)
    Path("soft.png").symlink_to("t.csv")


def bcart(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "command",
    [
        "fit t.csv --resume m.npz --checkpoint t.csv",
        "fit t.csv --resume m.npz --checkpoint m.npz",
        "fit t.csv --resume m.npz --checkpoint m.html",
        "fit t.csv --model settings.json --checkpoint ./settings.json",
        "fit t.csv --out hard.csv",
        "fit soft.png --out t.csv --method cart",
        "fit t.csv --out new.npz --checkpoint new.npz",
        "compare t.csv --plot soft.png",
        "compare t.csv --model settings.json --plot hard.svg",
        "report m.npz --out m.html",
    ],
)
def test_no_output_overwrites_an_input(command):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = bcart(command + " --target y" * (not command.startswith("report")))
    assert result.exit_code == 1 and "would overwrite" in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_predictions_are_not_appended_to_their_input():
    command = [sys.executable, "-c", "from bcart_jax._cli import main; main()", "predict"]
    with open("t.csv", "a") as table:
        found = subprocess.run([*command, "m.npz", "t.csv"], stdout=table, stderr=subprocess.PIPE)
    assert b"Standard output would overwrite" in found.stderr


def test_a_checkpoint_replaces_no_other_kind_of_file():
    with pytest.raises(ValueError, match="not a bcart_jax file"):
        regressor(checkpoint="t.csv").fit(X, y, resume="m.npz")
    with pytest.raises(ValueError, match="would overwrite the model"):
        load("m.npz").set_params(checkpoint="m.npz").run_longer()


@pytest.mark.parametrize("flag", ["--out", "--checkpoint"])
def test_a_last_save_that_fails_goes_elsewhere(flag, model, monkeypatch):
    def write_unless_full(path, *contents, write=files.write):
        if path == "full.npz":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *contents)

    monkeypatch.setattr(files, "write", write_unless_full)
    result = bcart(f"fit t.csv --target y --no-short-tree {flag} full.npz {' '.join(SHORT_FLAGS)}")
    assert result.exit_code == (flag == "--out") and "x <= 29.5" in result.stdout
    (rescued,) = re.findall(r"No space left on device\. The \w+ is kept in '(.*)'", result.stderr)
    assert_same_draws(regressor().fit(X, y, resume=rescued), model)


def test_ctrl_c_cuts_one_fit_short_and_a_second_stops_the_search(monkeypatch):
    presses = []

    def press(watcher, progress):
        presses.append(progress.run.step)
        raise KeyboardInterrupt

    monkeypatch.setattr(watching.Watcher, "update", press)
    search = GridSearchCV(regressor(), {"max_depth": [2, 3]}, cv=[(X.index, X.index)] * 2)
    with (
        pytest.warns(UserWarning, match="Ctrl-C cut this fit short"),
        pytest.raises(KeyboardInterrupt),
    ):
        search.fit(X, y)
    assert len(presses) == 2
