"""What an earlier release wrote still opens, whole. Each has its files in data/release-*."""

import csv
import shutil

import h5py
import numpy as np
import pytest
from support import BINARY, ROOT, call, proudman

RELEASES = sorted((ROOT / "tests/data").glob("release-*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def files(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "files")


def with_networks(folder, *arguments):
    done = call(BINARY, *arguments, check=False, cwd=folder)
    if "no libtorch" in done.stderr:
        pytest.skip("needs a build with libtorch")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_checkpoint_goes_on_as_a_new_run_does(files):
    run = ["run", files / "case.toml", "--set=time.end=0.3", "--out"]
    assert "resuming at time 0.2" in proudman(*run, files / "run").stdout
    proudman(*run, files / "new")
    with h5py.File(files / "run/final.h5") as old, h5py.File(files / "new/final.h5") as new:
        np.testing.assert_allclose(old["PS3D/vx"], new["PS3D/vx"], rtol=0, atol=1e-12)


def test_a_database_gives_the_same_planes(files):
    proudman(
        "dataset", files / "run", "--out", files / "new", "--planes=4", "--shifts=2", "--gap=0"
    )
    with h5py.File(files / "train.h5") as old, h5py.File(files / "new/train.h5") as new:
        np.testing.assert_array_equal(old["planes"], new["planes"])


def test_models_and_plane_sets_give_the_same_scores(files):
    methods = [f"--method={name}={name}.safetensors" for name in ("ce1", "ce2", "unet")]
    task = ["--data=test.h5", "--train=train.h5", "--mask=squares:4", "--out=new"]
    with_networks(files, "compare", "--method=kriging", *methods, *task)
    old, new = (
        [float(row["gap_error"]) for row in csv.DictReader(path.read_text().splitlines())]
        for path in (files / "scores.csv", files / "new/scores.csv")
    )
    assert len(old) == 4 and new == pytest.approx(old, rel=1e-3)


def test_an_unfinished_training_resumes(files):
    recipe = ["--method=ce1", "--mask=squares:4", "--width=2", "--batch=4", "--symmetry=rotating"]
    printed = with_networks(
        files, "train", *recipe, "--data=train.h5", "--steps=1", "--out=unfinished"
    )
    assert "resuming at step" in printed and (files / "unfinished").exists()
