import os
import signal
import subprocess
import sys
import time
import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import survmark as sm
from survmark.cli import main
from survmark.cli.analysis_file import run

OUTCOME = ["--time", "time", "--event", "status", "--event-values", "1,2"]
PBC = ["cohort.csv", *OUTCOME, "--horizon", "1826"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, pbc):
    monkeypatch.chdir(tmp_path)
    pbc.data.to_csv("cohort.csv", index=False)
    return tmp_path


@pytest.fixture
def results(monkeypatch):
    """The results that commands print, kept in a list."""
    kept = []
    monkeypatch.setattr(sm.Study, "__repr__", lambda study: kept.append(study) or "")
    return kept


def test_the_command_the_library_and_the_kept_file_agree(pbc, pbc_models, folder, capsys, results):
    models = [f"--model={name}={model.formula}" for name, model in pbc_models.items()]
    options = ["--marker", "bili", "--thresholds", "0.1,0.2,0.5", "--resamples", "30"]
    assert main(["evaluate", *PBC, *models, *options, "--out", "results"]) == 0
    assert "report.html" in capsys.readouterr().out
    study = sm.evaluate(
        pbc, pbc_models | {"bili": "bili"}, 1826, thresholds=[0.1, 0.2, 0.5], n_resamples=30, rng=1
    )
    saved = pd.read_csv("results/estimates.csv")
    assert list(saved) == list(study.table())
    assert_allclose(saved[["estimate", "se"]], study.table()[["estimate", "se"]], atol=1e-12)

    kept = folder / "results" / "analysis.toml"
    assert tomllib.loads(kept.read_text())["data"] == "../cohort.csv"
    os.chdir(folder.parent)
    assert main(["run", str(kept)]) == main(["run", str(kept), "--seed", "2"]) == 0
    assert results[1].table().equals(study.table())
    assert results[2].seed == 2


def test_demo_answers_its_question(folder, capsys):
    assert main(["demo", "--resamples", "20"]) == 0
    out = capsys.readouterr().out
    for expected in ("with bilirubin", "strong evidence", "Brier score", "418"):
        assert expected in out
    assert (
        tomllib.loads((folder / "survmark-demo/analysis.toml").read_text())["data"] == "example:pbc"
    )


def test_scores_as_typed(results, pbc):
    pbc.data.assign(**{"=1+1": 1.0, "risk": 0.3}).to_csv("cohort.csv", index=False)
    scores = [
        *("--model", "age + I(edema == 0)"),
        *("--model", "aft (log-normal)=age; type=aft; distribution=lognormal"),
        *("--model", "varying=age + log(bili); time-varying=log(bili):1000,2000; ties=breslow"),
        *("--marker", "low albumin=albumin:lower", "--marker", "=1+1"),
        *("--risk", "outside=1826:risk", "--cutoffs", "low albumin=3,3.5"),
    ]
    assert main(["evaluate", *PBC, *scores, "--inference", "none"]) == 0
    typed = results[0].setup.scores
    assert list(typed) == [
        "outside", "age + I(edema == 0)", "aft (log-normal)", "varying", "low albumin", "=1+1",
    ]  # fmt: skip
    assert typed["aft (log-normal)"] == sm.AFT("age", distribution="lognormal")
    varying = {"log(bili)": [1000, 2000]}
    assert typed["varying"] == sm.Cox("age + log(bili)", ties="breslow", time_varying=varying)
    assert typed["low albumin"].direction == "lower"
    assert {3, 3.5} <= set(results[0].table()["cutoff"])


def test_a_file_as_typed_by_hand(results, folder):
    (folder / "study.toml").write_bytes(
        b'\xef\xbb\xbfdata = "cohort.csv"\r\ntime = "time"\r\nevent = "status"\r\n'
        b'event_values = [2]\r\ncompeting_values = 1\r\ntime_unit = "days"\r\n'
        b'horizons = ["2y", "5y"]\r\nvalidation = "cv"\r\nfolds = 3\r\nresamples = 5\r\n'
        b'[model]\r\nold = "age"\r\n"with bilirubin" = "age + log2(bili)"\r\n'
    )
    assert main(["run", "study.toml"]) == 0
    table = results[0].table()
    assert list(table["horizon"].dropna().unique()) == [730.5, 1826.25]
    assert {"old", "with bilirubin"} <= set(table["score"][table["validation"] == "cv"])


def test_screen_chooses_columns(folder):
    options = ["--exclude", "id,a*", "--adjust-for", "edema", "--inference", "none"]
    assert main(["screen", *PBC, *options, "--out", "screen"]) == 0
    table = pd.read_csv("screen/estimates.csv")
    assert table["score"][0] == "bili"
    assert not {"id", "age", "albumin", "edema", "sex", "time"} & set(table["score"])
    assert len(list(folder.glob("screen/figures/*.png"))) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", *PBC], "nothing to evaluate"),
        (["evaluate", *PBC[:5], "--horizon", "1826", "--marker", "bili"], "--event-values"),
        (["evaluate", "none.csv", *PBC[1:], "--marker", "bili"], "none.csv"),
        (["evaluate", *PBC, "--marker", "billi"], "'bili'"),
        (["evaluate", *PBC, "--marker", "bili", "--marker", "bili"], "Two scores"),
        (["evaluate", *PBC, "--marker", "bili", "--ties", "breslow"], "no --model"),
        (["evaluate", *PBC, "--model", "age", "--distribution", "weibull"], "no setting"),
        (["evaluate", *PBC, "--model", "age; colour=red"], "colour"),
        (["evaluate", *PBC, "--model", "__import__('os').getcwd()"], "__import__"),
        (["evaluate", *PBC, "--model", "age", "--thresholds", "10%"], "fractions"),
        (["evaluate", *PBC, "--model", "age", "--thresholds", "10,20"], "percent"),
        (["evaluate", *PBC, "--model", "age", "--resamples", "1"], "--resamples"),
        (["evaluate", *PBC, "--model", "age", "--resamples", "many"], "many"),
        (["evaluate", *PBC, "--model", "age", "--out", "cohort.csv"], "is a file"),
        (["screen", *PBC, "--markers", "gene_*"], "matches no column"),
        (["evaluate", *PBC, "--marker", "status"], "the outcome itself"),
        (["evaluate", *PBC, "--marker", "log2(bili)"], "needs no such transform"),
        (["evaluate", *PBC, "--model", "age", "--thresholds", "0.1", "0.2"], "commas"),
        (["evalute"], "evaluate"),
        (["run", "none.toml"], "Cannot read"),
        (["run", "cohort.csv"], "not a TOML file"),
    ],
)
def test_refusals_exit_with_2(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_a_file_cannot_choose_a_host(folder):
    (folder / "sent.toml").write_text('command = "screen"\nscheduler = "tcp://127.0.0.1:1"')
    with pytest.raises(sm.InputError, match="scheduler"):
        run(folder / "sent.toml")


@pytest.mark.usefixtures("results")
def test_a_damaged_analysis_file_ends_in_a_result_or_a_refusal(folder):
    good = {
        "data": '"cohort.csv"', "time": '"time"', "event": '"status"', "event-values": "[1, 2]",
        "horizon": "1826", "model": '["age"]', "marker": '"bili"', "resamples": "3",
    }  # fmt: skip
    keys = [*good, "command", "seed", "span", "by", "risk", "cutoffs", "sheet", "ridge", "strata",
            "saved-model", "thresholds", "leave-out", "censoring", "time-varying", "jobs", "h",
            "validation", "weights", "start", "missing", "confidence-level"]  # fmt: skip
    values = ['""', '"-"', '"--help"', "-1", "0", "1e400", "nan", "true", "[]", "[[1]]", "{a = 1}",
              '"="', '";"', '"`"', '"\\u0000"', "1979-05-27", '"sex"', '"time"', '"run"', '"."',
              "9" * 30, '"a=b:c"', "[" * 2000, '","', '{a = "age"}', '"~nobody"']  # fmt: skip
    rng, statuses = np.random.default_rng(0), set()
    for _ in range(int(os.environ.get("FUZZ_CASES", 60))):
        changed = good | {rng.choice(keys): rng.choice(values) for _ in range(rng.integers(1, 3))}
        (folder / "fuzz.toml").write_text("\n".join(f"{k} = {v}" for k, v in changed.items()))
        statuses.add(main(["run", "fuzz.toml"]))
    assert statuses == {0, 2}


def test_help_imports_nothing_heavy():
    code = "import sys, survmark.cli as c; c.main(['--help']); print('numpy' in sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "covariate-roc" in out
    assert out.endswith("False\n")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_long_run_and_writes_nothing(folder):
    arguments = ["evaluate", *PBC, "--model", "age", "--resamples", "1000000", "--out", "results"]
    # The run tells us when it has begun to resample.
    code = (
        "import signal, sys, survmark.cli as c, survmark.data.resampling as e\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "draw = e.bootstrap_counts\n"
        "e.bootstrap_counts = lambda *a: (print('begun', flush=True), draw(*a))[1]\n"
        "c.main(sys.argv[1:])"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["env"] = os.environ | {"SURVMARK_MESSAGES": "json"}
    with subprocess.Popen([sys.executable, "-c", code, *arguments], **pipes) as process:
        assert process.stdout.readline().startswith("begun")
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert '{"interrupted": true}' in process.communicate()[1].splitlines()
    assert process.returncode == 130
    assert not (folder / "results").exists()


def test_a_progress_bar_on_request(pbc, capsys):
    sm.roc(pbc, "bili", 1826, n_resamples=20, rng=0, progress=True)
    assert "Resampling" in capsys.readouterr().err
    sm.roc(pbc, "bili", 1826, n_resamples=20)
    assert not capsys.readouterr().err


def test_results_are_saved_though_nobody_reads_the_summary(folder):
    arguments = ["screen", *PBC, "--markers", "s*", "--inference", "none", "--out", "results"]
    command = [sys.executable, "-m", "survmark", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert set(pd.read_csv(folder / "results/estimates.csv")["score"]) == {"spiders", "stage"}
