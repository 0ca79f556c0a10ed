"""The job scripts, under a real slurmctld and slurmd.

A run that must be caught alive starts with a far end. Each launch reads the case file anew, so the
test brings the end near while the job waits in the queue, and no race with the run is needed.
"""

import math
import os
import re
import signal
import tempfile
from datetime import datetime
from pathlib import Path

import h5py
import pytest
import slurm
from support import BINARY, CASE, ROOT, call, proudman, run_case

from postproc.folder import read_events, read_table

pytestmark = pytest.mark.skipif(
    bool(slurm.MISSING), reason=f"needs slurm-wlm and munge: {slurm.MISSING} not found"
)

CPU, GPU, ARRAY, TRAIN = (f"jobs/{kind}.sbatch" for kind in ("cpu", "gpu", "array", "train"))
ENDLESS = CASE.replace("end = 0.6", "end = 1e5, dt = 0.002")


@pytest.fixture(scope="module")
def running():
    # A socket's path must be short, which those of pytest are not.
    with tempfile.TemporaryDirectory() as folder, slurm.start(Path(folder)) as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    yield running
    running.cancel_all()


@pytest.fixture
def folder(tmp_path):
    """The repository as a user sees it, under a name that needs quoting."""
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    for name in ("jobs", "postproc", ".toolchain"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "my case.toml").write_text(ENDLESS)
    return folder


def events(out, kind):
    return [event for event in read_events(out / "events.jsonl") if event["event"] == kind]


def reached(out):
    stats = read_table(out / "stats.csv")
    return 0.0 if stats is None else stats["time"][-1]


def let_it_advance(job, out):
    before = reached(out)
    job.wait_for(lambda: reached(out) > before + 0.06)


def interrupt(job, out, restarts):
    let_it_advance(job, out)
    job.warn()
    assert job.wait(restarts) == "PENDING", job.log()
    assert (out / "status").read_text() == "stopped\n", job.log()


def finish(job, out, restarts):
    """Returns the case with the end that it was given."""
    case = ENDLESS.replace("1e5", f"{math.ceil(reached(out) + 0.1)}.0")
    (job.folder / "my case.toml").write_text(case)
    job.release()
    assert job.wait(restarts) == "COMPLETED", job.log()
    return case


def results(out):
    found = {path.name: path.read_bytes() for path in out.glob("*.csv")}
    for path in [out / "final.h5", *out.glob("snapshots/*.h5"), *out.glob("database/*.h5")]:
        with h5py.File(path) as file:
            found[path.relative_to(out)] = [file[f"PS3D/v{c}"][...].tobytes() for c in "xyz"]
    return found


def assert_as_if_unbroken(out, case, *settings):
    unbroken = run_case(out.with_name("unbroken"), *settings, case=case, ranks=2)
    ours, theirs = results(out), results(unbroken)
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []


def variables_of(pid):
    return Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0")


def process_of_rank(job, rank):
    listed = job.cluster.ask("scontrol", "listpids", job.number).splitlines()[1:]
    for pid in (int(line.split()[0]) for line in listed):
        if f"PMIX_RANK={rank}" in variables_of(pid):
            return pid
    raise AssertionError(listed)


@pytest.mark.parametrize("launcher", ["mpirun", "srun"])
def test_a_campaign_that_is_requeued_twice_gives_the_same_result(cluster, folder, launcher):
    products = {"mpirun": "planes report", "srun": "planes"}[launcher]
    out = folder / "my run"
    arguments = ["my case.toml", "--out", "my run", "--set", "initial = { kind = 'rest' }"]
    job = cluster.submit(
        folder, "--ntasks=2", CPU, *arguments, launcher=launcher, products=products
    )
    interrupt(job, out, 0)
    job.release()
    interrupt(job, out, 1)
    case = finish(job, out, 2)
    assert len(events(out, "resume")) == 2 and job.log().count(f"{launcher}' ") == 3
    assert_as_if_unbroken(out, case, "initial.kind=rest")
    assert (out / "planes/test.h5").exists()
    assert (out / "report/index.html").exists() == ("report" in products)


def test_under_ulfm_a_spare_replaces_a_killed_rank_within_the_job(cluster, folder):
    out = folder / "runs/my case"
    job = cluster.submit(folder, "--ntasks=3", CPU, "my case.toml", spares="1", products="none")
    let_it_advance(job, out)
    os.kill(process_of_rank(job, 0), signal.SIGKILL)
    (recovery,) = job.wait_for(lambda: events(out, "recovery"))
    assert (recovery["ranks"], math.prod(recovery["process_grid"])) == ([0], 2)
    assert job.field("Restarts") == "0"
    interrupt(job, out, 0)
    assert_as_if_unbroken(out, finish(job, out, 1))


def test_without_ulfm_a_killed_rank_requeues_the_job(cluster, folder):
    out = folder / "runs/my case"
    settings = {"command": "sbatch", "ulfm": "no", "products": "none"}
    job = cluster.submit(folder, "--ntasks=2", "--time=60", CPU, "my case.toml", **settings)
    let_it_advance(job, out)
    end = datetime.fromisoformat(job.field("EndTime")).timestamp()
    assert f"SLURM_JOB_END_TIME={end:.0f}" in variables_of(process_of_rank(job, 1))
    os.kill(process_of_rank(job, 1), signal.SIGKILL)
    assert job.wait(0) == "PENDING" and "the ranks have died" in job.log()
    assert_as_if_unbroken(out, finish(job, out, 1))


def test_deaths_that_leave_no_progress_end_the_job(cluster, folder):
    kills = ", ".join(f"{{ time = 0.0{n}, ranks = [1], kind = 'kill' }}" for n in range(1, 9))
    arguments = ["--ntasks=2", CPU, "my case.toml", "--set", f"faults=[{kills}]"]
    job = cluster.submit(folder, *arguments, ulfm="no", max_stalls="2")
    # The first launch saves the checkpoint of step 0.
    for restarts in (0, 1):
        assert job.wait(restarts) == "PENDING", job.log()
        job.release()
    assert job.wait(2) == "FAILED" and "2 launches in a row have saved no progress" in job.log()
    assert list(folder.glob(".proudman*")) == []


def test_a_launcher_that_fails_is_tried_again(cluster, folder):
    job = cluster.submit(folder, "--ntasks=1", CPU, "my case.toml", mpirun="false")
    assert job.wait(0) == "PENDING" and "the ranks did not start" in job.log()


@pytest.mark.parametrize(
    ("launcher", "setting", "cause"),
    [
        ("mpirun", "physics.omega=2000", "blew up"),
        ("srun", "physics.omega=2000", "blew up"),
        ("srun", "physics.omga=1", "omga"),
    ],
)
def test_a_failed_run_is_not_requeued(cluster, folder, launcher, setting, cause):
    arguments = ["--ntasks=2", CPU, "my case.toml", "--set", setting]
    job = cluster.submit(folder, *arguments, launcher=launcher)
    assert job.wait(0) == "FAILED" and re.search(f"^error: .*{cause}", job.log(), re.MULTILINE)


def test_a_cancelled_job_stays_cancelled_and_a_refused_one_fails(cluster, folder):
    out = folder / "runs/my case"
    job = cluster.submit(folder, "--ntasks=2", CPU, "my case.toml")
    let_it_advance(job, out)
    cluster.ask("scancel", job.number)
    assert job.wait(0) == "CANCELLED" and "does not requeue itself" in job.log()
    assert events(out, "checkpoint")[-1]["step"] > 0, job.log()

    # The status in the folder is still that of the job before.
    job = cluster.submit(folder, "--ntasks=2", CPU, "my case.toml", "--set", "physics.omega=3")
    assert job.wait(0) == "FAILED" and "physics.omega is 3" in job.log()


def test_the_tasks_of_an_array_run_and_requeue_apart(cluster, folder):
    arguments = ["my case.toml", "--out=an ensemble", "--set", "physics.omega=%a"]
    array = cluster.submit(folder, "--array=1,3", "--ntasks=1", ARRAY, *arguments, products="none")
    first, last = (slurm.Job(cluster, f"{array.number}_{index}", folder) for index in (1, 3))
    let_it_advance(first, folder / "an ensemble/1")
    interrupt(last, folder / "an ensemble/3", 0)
    assert (first.field("JobState"), first.field("Restarts")) == ("RUNNING", "0")
    for index in (1, 3):
        case = (folder / f"an ensemble/{index}/case.toml").read_text()
        assert f"seed = {index}\n" in case and f"omega = {index}.0\n" in case


def test_the_gpu_job_asks_for_cuda_unless_told_otherwise(cluster, folder):
    arguments = [GPU, "my case.toml", "--set", "compute.device=cpu", "--set", "time.end=0.1"]
    job = cluster.submit(folder, "--gres=none", *arguments, products="none")
    assert job.wait(0) == "COMPLETED" and "compute.device=cuda" in job.log()
    assert reached(folder / "runs/my case") == 0.1


@pytest.fixture
def training(folder):
    """The arguments of a training job on the plane sets of a small run."""
    run = run_case(folder / "run", "grid.n=32", "database.n=32")
    proudman("dataset", run, "--out", folder / "my planes")
    recipe = ["--method", "ce1", "--mask", "squares:16", "--width", "4", "--batch", "4"]
    recipe += ["--data", "my planes/train.h5", "--out", "my model"]
    if "libtorch" in call(BINARY, "train", *recipe, "--steps=1", check=False, cwd=folder).stderr:
        pytest.skip("needs a build with libtorch")
    (folder / "my model").unlink()
    return ["--gres=none", "--cpus-per-task=1", TRAIN, *recipe]


def test_a_training_is_requeued_until_done_but_not_after_an_error(cluster, folder, training):
    job = cluster.submit(folder, *training, "--time", "5s")
    job.wait_for((folder / "my model.resume").exists)
    job.warn()
    assert job.wait(0) == "PENDING", job.log()
    job.release()
    assert job.wait(1) == "COMPLETED" and "resuming at step" in job.log()
    assert (folder / "my model").exists() and not (folder / "my model.resume").exists()

    job = cluster.submit(folder, *training)
    assert job.wait(0) == "FAILED" and "--overwrite" in job.log()
