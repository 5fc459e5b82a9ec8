"""Threads, inherited settings, lesser Pythons, and what the package declares."""

import io
import os
import subprocess
import sys
import time
import tomllib
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import matplotlib
import openpyxl
import pandas as pd
import pytest
from packaging.requirements import Requirement

import survmark as sm
from survmark.files.spreadsheets import xlsx_bytes
from survmark.report.document import Plot
from survmark.report.figures import render

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def python(program, folder, **variables):
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_draw_the_same_figures_and_leave_the_settings_alone():
    def figure(k):
        def draw(ax):
            time.sleep(0.02 * k)  # so that the first to start would be the first to finish
            ax.plot([0, k])
            ax.set_title("$x$")

        return render(Plot(name="line", caption="", draw=draw, size=(2, 2)))

    with matplotlib.rc_context({"font.size": 23, "axes.facecolor": "red"}):
        alone = list(map(figure, range(4)))
        settings, filters = matplotlib.rcParams.copy(), list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(figure, range(4))) == alone
        assert dict.__eq__(matplotlib.rcParams, settings)
        assert warnings.filters == filters


def test_a_report_is_saved_without_lzma_bz2_or_the_inherited_backend(tmp_path):
    program = f"""
import os, sys
sys.modules["_lzma"] = sys.modules["_bz2"] = None
for name in ("lzma", "bz2"):
    sys.modules.pop(name, None)
import survmark as sm
sm.load_dataset("pbc").to_csv("pbc.csv")
cohort = sm.Cohort(sm.read_table("pbc.csv"), time="time", event="status", event_values=[1, 2])
result = sm.evaluate(cohort, "bili", 1826, inference="none")
result.save("results")
result.plot()
assert os.environ["MPLBACKEND"] == "module_of_another_environment"
try:
    sm.read_table({str(Path(__file__).parent / "files" / "tibble.rds")!r})
except sm.InputError as error:
    print(error)
"""
    said = python(program, tmp_path, MPLBACKEND="module_of_another_environment")
    assert "which this Python was built without" in said
    assert list(tmp_path.glob("results/figures/*.png"))


def test_a_backend_that_exists_is_kept(tmp_path):
    program = """
from survmark.report.style import styled
with styled() as ax:
    print(type(ax.figure.canvas).__name__)
"""
    assert python(program, tmp_path, MPLBACKEND="svg").strip() == "FigureCanvasSVG"


def test_sheet_names_are_cut_as_excel_counts_them():
    names = ["🧬" * 20, "🧬" * 21, "a" + "🧬" * 20, "b\udc80\uffff"]
    content = xlsx_bytes(dict.fromkeys(names, pd.DataFrame({"a": [1]})))
    found = openpyxl.load_workbook(io.BytesIO(content)).sheetnames
    assert found == ["🧬" * 15, "🧬" * 13 + " (2)", "a" + "🧬" * 15, "b"]


def test_an_emoji_in_a_long_model_name(pbc, tmp_path):
    name = "🧬 age and bilirubin, as in the protocol of the trial"
    study = sm.evaluate(pbc, {name: sm.Cox("age + log2(bili)")}, 1826, inference="none")
    with pytest.warns(sm.SurvmarkWarning, match="Use the SVG files"):
        study.save(tmp_path)
    assert name in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert any(
        "🧬" in sheet for sheet in openpyxl.load_workbook(tmp_path / "tables.xlsx").sheetnames
    )


def test_the_version():
    assert sm.__version__ == version("survmark")
    assert not hasattr(sm, "version")


@pytest.mark.parametrize(("machine", "allowed"), [("x86_64", False), ("arm64", True)])
def test_an_intel_mac_gets_a_numba_that_has_wheels(machine, allowed):
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    numba = [r for r in map(Requirement, PROJECT["dependencies"]) if r.name == "numba"]
    ranges = [r.specifier for r in numba if r.marker is None or r.marker.evaluate(mac)]
    assert all("0.62.1" in versions for versions in ranges)
    assert all("0.63.0" in versions for versions in ranges) == allowed


def test_each_declared_licence_is_shipped():
    files = [path for pattern in PROJECT["license-files"] for path in ROOT.glob(pattern)]
    texts = "".join(path.read_text() for path in files)
    assert PROJECT["license"] == "MIT AND LGPL-2.0-or-later"
    assert "MIT License" in texts
    assert "GNU LIBRARY GENERAL PUBLIC LICENSE" in texts
