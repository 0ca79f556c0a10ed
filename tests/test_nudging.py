"""The figures of nudged runs, and the job of the paper's experiment."""

import sys
import tempfile
from pathlib import Path

import pytest
import slurm
from support import ROOT, call, proudman, run_case

from postproc.folder import read_table
from postproc.nudging import Nudged

PLANES = ROOT / "input/fields/columnar_64.h5"


def draw(*folders, out, check=True):
    return call(sys.executable, "-m", "postproc.nudging", *folders, "--out", out, check=check)


def test_each_kind_of_folder_gets_its_figure(tmp_path):
    twin = "nudging={gamma=1e4,twin.kind='random',kmax=%d}"
    twins = [run_case(tmp_path / f"k${kmax}", twin % kmax) for kmax in (2, 4)]
    section = f"nudging={{gamma=9,plane='{PLANES}',mask='squares:8',average_from=0.3}}"
    plane = run_case(tmp_path / "plane", section)
    task = ["--data", PLANES, "--planes=2", "--mask=squares:16", "--resolution=12"]
    proudman("compare", "--method=nudging", *task, "--out", tmp_path / "gaps")
    draw(*twins, plane, tmp_path / "gaps", out=tmp_path / "figures")
    names = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert names == {"errors", "threshold", "gap_errors", "fills"}

    run = Nudged(twins[1])
    scale, exponent = run.point()
    kolmogorov = (0.02**3 / run.stats["dissipation"]) ** 0.25
    assert scale == pytest.approx(4 * kolmogorov.mean())
    assert exponent == run.errors["exponent"][-1] < 0


def test_a_plain_run_is_refused(tmp_path):
    done = draw(run_case(tmp_path / "plain"), out=tmp_path / "figures", check=False)
    assert done.returncode == 1 and "is not nudged" in done.stderr


@pytest.mark.skipif(bool(slurm.MISSING), reason=f"needs SLURM: {slurm.MISSING} not found")
def test_the_job_runs_the_experiment_on_sixteen_ranks(tmp_path, monkeypatch):
    # The test cluster has eight CPUs.
    monkeypatch.setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
    small = ["grid.n=16", "time.end=0.05", "nudging.average_from=0"]
    arguments = ["--overcommit", ROOT / "jobs/nudging.sbatch", *(f"--set={one}" for one in small)]
    with tempfile.TemporaryDirectory() as folder, slurm.start(Path(folder)) as cluster:
        job = cluster.submit(tmp_path, *arguments, products="none")
        assert job.wait(0) == "COMPLETED", job.log()
    assert "on 4×4 ranks" in job.log()
    errors = read_table(tmp_path / "runs/nudging/nudging_gap.csv")
    assert errors["instant_gap_error"][-1] < errors["instant_gap_error"][0]
    assert (tmp_path / "runs/nudging/average.h5").exists()
