"""Plane sets and field files, read by the libraries that users read them with."""

import json
import shutil
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import xarray
from support import BINARY, CASE, call, proudman, run_case

TIMES = [round(0.02 * index, 2) for index in range(31)]
WIPE = 'recovery = { method = "zero" }\nfaults = [{ time = 0.41, ranks = [1] }]\n'
SETTINGS = ["database.start=0.0", "database.every=0.02", "database.n=12", "grid.n=20"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_case(tmp_path_factory.mktemp("dataset") / "a run", *SETTINGS)


def load(path):
    with h5py.File(path) as file:
        return {name: file[name][...] for name in file} | {"attrs": dict(file.attrs)}


def make(run, out, *options):
    proudman("dataset", run, "--out", out, *options)
    return load(out / "train.h5"), load(out / "test.h5")


def refuse(run, out, *options):
    done = call(BINARY, "dataset", run, "--out", out, *options, check=False)
    assert done.returncode == 1 and done.stderr.count("error:") == 1, done.stderr
    return done.stderr


def read_fields(folder):
    """By time, each [x₃, x₂, x₁, component]."""
    fields = {}
    for path in folder.glob("*.h5"):
        with h5py.File(path) as file:
            parts = [file["PS3D"][name][...] for name in ("vx", "vy", "vz")]
            fields[file.attrs["time"]] = np.stack(parts, axis=-1).astype("f4")
    return fields


def origins(planes):
    return list(zip(*(planes[n] for n in ("time", "level", "shift_x2", "shift_x1")), strict=True))


def assert_cut_from(fields, planes):
    cuts = [np.roll(fields[time][level], shift, (0, 1)) for time, level, *shift in origins(planes)]
    assert planes["planes"].dtype == "f4" and np.array_equal(planes["planes"], cuts)
    assert len(set(origins(planes))) == len(cuts)


def test_the_sets_are_shifted_cuts_of_early_and_of_late_snapshots(run, tmp_path):
    train, test = make(run, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["test.h5", "train.h5"]
    for planes, times in [(train, TIMES[:24]), (test, TIMES[25:])]:
        assert_cut_from(read_fields(run / "database"), planes)
        assert sorted(planes["time"]) == sorted(times * 12 * 11)
        assert abs(np.corrcoef(planes["time"], planes["plane"])[0, 1]) < 0.15
        assert planes["attrs"]["case"] == (run / "case.toml").read_text()
        assert planes["attrs"]["program"] == proudman("--version").stdout.strip()
    assert len(set(zip(train["shift_x1"], train["shift_x2"], strict=True))) == 12 * 12


def test_the_seed_alone_decides_the_shifts_and_the_order(run, tmp_path):
    first, same, other = (make(run, tmp_path, "--overwrite", "--seed", s)[0] for s in "445")
    assert origins(first) == origins(same) and set(origins(first)) != set(origins(other))


def test_the_papers_split_deals_every_plane_at_random(run, tmp_path):
    train, test = make(run, tmp_path, "--split", "shuffled", "--planes", "5", "--shifts", "4")
    assert (len(train["time"]), len(test["time"])) == (496, 124)
    assert len({*origins(train), *origins(test)}) == 31 * 5 * 4
    assert set(train["time"]) == set(TIMES) and len(set(test["time"])) > 25
    assert set(train["level"]) == {0, 2, 4, 7, 9}


def test_full_snapshots_are_cut_within_given_times(run, tmp_path):
    options = ["--from", "snapshots", "--shifts", "0", "--start", "0.3", "--gap", "0"]
    for planes, time in zip(make(run, tmp_path, *options), [0.3, 0.6], strict=True):
        assert planes["planes"].shape == (16, 20, 20, 3) and set(planes["time"]) == {time}
        assert not planes["shift_x1"].any() and not planes["shift_x2"].any()
        assert_cut_from(read_fields(run / "snapshots"), planes)


def test_the_smart_turb_layout_scales_the_same_planes(run, tmp_path):
    sets = make(run, tmp_path)
    proudman("dataset", run, "--out", tmp_path, "--format", "smart-turb")
    file = load(tmp_path / "smart-turb.h5")
    assert file["min"].shape == file["max"].shape == (3,)
    for name, planes in zip(["train", "test"], sets, strict=True):
        assert np.abs(file[name]).max() <= 1
        velocity = (file[name] + 1) * (file["max"] - file["min"]) / 2 + file["min"]
        assert np.allclose(velocity, planes["planes"], rtol=0, atol=2e-6)
        assert np.array_equal(file[f"{name}_time"], planes["time"])
    both = np.concatenate([file["train"], file["test"]]).reshape(-1, 3)
    assert list(both.min(axis=0)) == [-1] * 3 and list(both.max(axis=0)) == [1] * 3


def test_what_follows_an_inexact_recovery_is_left_out_unless_asked_for(tmp_path):
    run = run_case(tmp_path / "run", *SETTINGS, case=CASE + WIPE, ranks=2)
    told = proudman("dataset", run, "--out", tmp_path / "exact").stdout
    test = load(tmp_path / "exact/test.h5")
    assert "10 more that descend from an inexact recovery" in told
    assert test["time"].max() == 0.4 and test["attrs"]["inexact"] == 0

    train, test = make(run, tmp_path / "all", "--include-inexact")
    assert np.array_equal(train["inexact"], train["time"] > 0.41) and test["inexact"].all()
    assert json.loads(test["attrs"]["inexact_recoveries"])[0]["method"] == "zero"
    assert "--include-inexact" in refuse(run, tmp_path / "none", "--start", "0.5")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--planes 13", "--planes 13 must be between 1 and the field's 12"),
        ("--shifts 145", "--shifts 145"),
        ("--test 20", "--test 20"),
        ("--gap -0.1", "--gap -0.1"),
        ("--start 7", "times 0 to 0.6"),
        ("--end 0.02", "needs 3 snapshots"),
    ],
)
def test_impossible_options_are_refused_before_any_work(run, tmp_path, options, cause):
    assert cause in refuse(run, tmp_path / "out", *options.split())
    assert not (tmp_path / "out").exists()


def test_bad_fields_are_named_and_older_sets_survive(run, tmp_path):
    copy, out = shutil.copytree(run, tmp_path / "copy"), tmp_path / "out"
    (copy / "database/000031.h5.part").write_text("a running job's draft")
    make(copy, out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "--overwrite" in refuse(copy, out)
    assert "holds no fields" in refuse(tmp_path, out)

    path = copy / "database/000007.h5"
    with h5py.File(path, "r+") as file:
        file["PS3D/vy"][3, 4, 5] = np.nan
    assert "000007.h5 is damaged" in refuse(copy, out, "--overwrite")
    with h5py.File(path, "r+") as file:
        file.attrs.modify("format_version", 2)
    assert "format version is 2" in refuse(copy, out, "--overwrite")
    path.write_bytes(path.read_bytes()[:5000])
    assert "000007.h5: it is damaged" in refuse(copy, out, "--overwrite")
    shutil.copy(copy / "final.h5", path)
    assert "not of one run" in refuse(copy, out, "--overwrite")
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_fields_and_plane_sets_have_named_axes(tmp_path):
    start = ["initial.kind=taylor-green", "database.start=0.0"]
    run = run_case(tmp_path / "run", *start, ranks=2)
    for name in ("snapshots/000000.h5", "database/000000.h5"):
        with xarray.open_dataset(run / name, group="PS3D") as field:
            assert field.vx.dims == ("x3", "x2", "x1")
            exact = np.sin(field.x1) * np.cos(field.x2) * np.cos(field.x3)
            assert abs(field.vx - exact).max() < 1e-6
    with h5py.File(run / "final.h5") as file:
        for axis, name in zip(file["PS3D/vz"].dims, ["x3", "x2", "x1"], strict=True):
            assert axis.label == name and axis[name] == file["PS3D"][name] and axis[0].is_scale
        assert h5py.h5ds.is_attached(file["PS3D/vy"].id, file["PS3D/x1"].id, 2)

    train, _ = make(run, tmp_path / "sets")
    with xarray.open_dataset(tmp_path / "sets/train.h5") as planes:
        assert planes.planes.dims == ("plane", "x2", "x1", "component")
        assert np.array_equal(planes.planes.sel(component=3), train["planes"][..., 2])
        assert planes.time.dims == ("plane",)


def test_every_field_has_an_xdmf_file_that_describes_it(run):
    paths = [run / "final.h5", *run.glob("*/*.h5")]
    assert {path.with_suffix(".xmf") for path in paths} == set(run.rglob("*.xmf"))
    for path in paths:
        grid = ElementTree.parse(path.with_suffix(".xmf")).find("Domain/Grid")
        items = grid.findall("Attribute/DataItem")
        assert [item.text for item in items] == [f"{path.name}:/PS3D/v{c}" for c in "xyz"]
        with h5py.File(path) as file:
            vx = file["PS3D/vx"]
            assert float(grid.find("Time").get("Value")) == file.attrs["time"]
            assert int(items[0].get("Precision")) == vx.dtype.itemsize
            assert tuple(map(int, grid.find("Topology").get("Dimensions").split())) == vx.shape
            step = float(grid.findall("Geometry/DataItem")[1].text.split()[0])
            assert step == pytest.approx(file["PS3D/x1"][1])
