"""A study's figures, and a study as a job array under a real SLURM."""

import sys
import tempfile
from pathlib import Path

import pytest
import slurm
from support import CASE, call, proudman

STUDY = """
case = "my case.toml"
set = ["time.dt=0.025"]
grids = [[2, 1]]
seeds = [1, 2]
overhead = false
methods = ["partner", "kriging"]
faults = { model = "listed", list = [{ time = 0.2 }] }
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    (folder / "my case.toml").write_text(CASE)
    (folder / "my study.toml").write_text(STUDY)
    return folder


def draw(out):
    return call(sys.executable, "-W", "error", "-m", "postproc.study", out, check=False)


def test_one_seed_of_an_exact_method_is_drawn_and_damage_is_named(folder):
    out, settings = folder / "out", ["--set=seeds=[1]", "--set=methods=['partner']"]
    proudman("study", folder / "my study.toml", "--out", out, *settings)
    assert draw(out).stderr == ""
    page = (out / "report/index.html").read_text()
    assert page.count("<img") == 2 and "<td>partner</td>" in page
    (out / "summary.csv").write_text("method;grid\nzero;2x2\n")
    assert "summary.csv is not as" in draw(out).stderr


@pytest.mark.skipif(bool(slurm.MISSING), reason=f"needs slurm-wlm and munge: no {slurm.MISSING}")
def test_the_tasks_of_an_array_share_a_study(folder):
    # A socket's path must be short, which those of pytest are not.
    with tempfile.TemporaryDirectory() as short, slurm.start(Path(short)) as cluster:
        script = Path(__file__).parent.parent / "jobs/study.sbatch"
        array = cluster.submit(folder, "--array=1-2", "--ntasks=2", script, "my study.toml")
        for index in (1, 2):
            task = slurm.Job(cluster, f"{array.number}_{index}", folder)
            assert task.wait(0) == "COMPLETED", task.log()
            assert f"seed {index}, kriging" in task.log() and f"seed {3 - index}" not in task.log()
    page = (folder / "runs/my study/report/index.html").read_text()
    assert "4 of 4 trials" in page and "<td>kriging</td>" in page and "±" in page
