"""`--model FILE.py:NAME`."""

import csv
import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import mmtopics
from mmtopics.cli import main
from tests import own_models

pytestmark = pytest.mark.numpyro


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    shutil.copyfile(own_models.__file__, "my models.py")
    mmtopics.write_scenes(".", 30, 6)

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


def test_every_command_takes_a_users_estimator(run):
    code = "--model 'my models.py:mine'"
    assert "mixture on 30 documents" in run(f"train train.csv {code} --topics 4 --out m").err
    assert "model=mixture and kernel=mixture_kernel" in run("annotate m test.csv", 1).err
    assert len(run(f"annotate m test.csv {code} --top 2 --regions r.csv").out.splitlines()) == 13
    assert len(Path("r.csv").read_text().splitlines()) == 1 + 6 * 20
    assert json.loads(run(f"evaluate m test.csv {code} --json").out)["documents"] == 6
    assert len(run(f"search m test.csv three {code}").out.splitlines()) == 7
    assert "holds a model of your own" in run("search m test.csv three", 1).err
    assert 0 < len(run(f"topics m {code}").out.splitlines()) <= 4
    writing = run(f"report m test.csv {code} --out page.html").err.splitlines()[-1]
    assert str(Path("my models.py:mine").absolute()) in shlex.split(writing)
    assert "those given" in run("topics m --model 'my models.py:with_stars'", 1).err


@pytest.mark.slow
def test_a_bare_function_trains_with_a_derived_kernel(run):
    code = "--model 'my models.py:rated_lda'"
    rows = list(csv.reader(Path("train.csv").read_text().splitlines()))
    with Path("rated.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*rows[0], "stars"], *([*r, len(r[1])] for r in rows[1:])])
    said = run(f"train rated.csv {code} --topics 3 --max-iter 3 --extra-column stars --out m").out
    assert "gradient steps" in said
    assert len(run(f"annotate m test.csv {code} --top 2").out.splitlines()) == 13
    assert "rated_lda" in run("annotate m test.csv", 1).err
    header, *means = csv.reader(run(f"transform m test.csv {code} --mean-of stars").out.split())
    model = mmtopics.load("m", model=own_models.rated_lda)
    test = mmtopics.read_corpus("test.csv", features=model.features_)
    assert header == ["id", "entry", "mean"]
    assert [float(row[2]) for row in means] == pytest.approx(model.predictive_mean(test, "stars"))


def test_a_tables_columns_reach_the_model(run):
    rows = list(csv.reader(Path("train.csv").read_text().splitlines()))
    with Path("rated.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*rows[0], "stars", "usual"], *([*r, 9, 2] for r in rows[1:])])
    train = "train rated.csv --model 'my models.py:with_stars' --topics 1 --out m"
    assert "--extra-column usual" in run(train, 1).err
    run(f"{train} --extra-column stars --extra-column usual")
    model = mmtopics.load("m", model=own_models.with_stars)
    assert model.params_.means.item() == pytest.approx(7 * 30 / 30.5)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--model hdp", 2, "'hdp' is not one of 'm3lda+'"),
        ("--model gone.py:mine", 1, "gone.py: no such file"),
        ("--model 'my models.py:yours'", 1, "it has 'mine', 'with_stars'"),
        ("--model 'my models.py:Priors'", 1, "neither a NumPyro model nor an estimator"),
        ("--model broken.py:mine", 1, "broken.py, line 2: ZeroDivisionError"),
        ("--model 'my models.py:mine' --ridge 1", 1, "--ridge does not apply"),
    ],
)
def test_a_mistake_gets_one_line(run, flags, status, message):
    Path("broken.py").write_text("\n1 / 0\n")
    (line,) = run(f"train train.csv --out m {flags}", status).err.splitlines()
    assert message in line


@pytest.mark.slow
def test_check_verifies_a_users_kernel(run):
    assert "12 of 12 checks passed" in run("check --model 'my models.py:mine'").out


@pytest.mark.slow
def test_check_takes_a_covariate(run):
    check = "check --model 'my models.py:with_stars'"
    assert "--covariate usual=" in run(check, 1).err
    assert "a name and numbers" in run(f"{check} --covariate usual", 1).err
    assert "12 of 12 checks passed" in run(f"{check} --covariate usual=0.3,-1,0.5").out


def test_the_version_is_the_packages(run):
    assert run("--version").out == f"mmtopics {mmtopics.__version__}\n"
