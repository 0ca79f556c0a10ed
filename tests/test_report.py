"""The report, on runs that the binary makes."""

import base64
import re
import shutil

import h5py
import numpy as np
import pytest
from support import CASE, postproc, run_case

from postproc import fields, report, scales
from postproc.folder import Run, read_table
from postproc.style import InputError

FIGURES = {"overview", "energy", "budget", "health", "spectra", "flux", "pdfs", "cuts", "events"}
WIPE = 'recovery = { method = "zero" }\nfaults = [{ time = 0.3, ranks = [1] }]\n'


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run_case(tmp_path_factory.mktemp("report") / "<b>$a & b$", case=CASE + WIPE, ranks=4)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy", ignore=shutil.ignore_patterns("report"))


def drawn(folder):
    return {path.stem for path in folder.glob("*.png")}


def test_one_page_holds_every_figure_and_shows_names_as_text(finished):
    assert postproc(finished).stderr == ""
    page = (finished / "report/index.html").read_text()
    assert drawn(finished / "report") == FIGURES | {"recovery-1"}
    embedded = re.findall(r'src="data:image/png;base64,([^"]*)"', page)
    files = {path.read_bytes() for path in (finished / "report").glob("*.png")}
    assert {base64.b64decode(image) for image in embedded} == files
    assert page.count("src=") == len(files) and "href=" not in page
    assert "&lt;b&gt;$a &amp; b$" in page and "<b>" not in page
    assert "From t = 0.3 on, the flow descends from an inexact recovery" in page
    assert "unfinished" not in page


def test_the_recovery_figure_shows_the_lost_pencil(finished):
    run = Run(finished)
    panels = {axes.get_title(): axes for axes in fields.recovery(run, run.recoveries[0]).axes}
    before, damaged, recovered = (
        panels[name].images[0].get_array() for name in ("before", "damaged", "recovered")
    )
    # Rank 1 of 2×2 holds low x₁ and high x₂, and rows run along x₂.
    assert damaged.mask[8:, :8].all() and damaged.mask.sum() == 64
    assert np.array_equal(damaged[:8], before[:8])
    assert recovered[8:, :8].mean() < 0.6 * before[8:, :8].mean()


def test_a_recovery_from_a_death_has_no_picture_of_before(copy):
    run = Run(copy)
    with h5py.File(run.recoveries[0], "r+") as file:
        del file["before"], file["spectrum_before"]
    titles = {axes.get_title() for axes in fields.recovery(run, run.recoveries[0]).axes}
    assert titles == {"damaged", "recovered", ""}


def test_a_run_caught_in_mid_write_is_drawn(copy):
    whole = Run(copy)
    for table in copy.glob("*.csv"):
        table.write_bytes(table.read_bytes()[:-9])
    with (copy / "events.jsonl").open("a") as file:
        file.write('{"step":1')
    (copy / "final.h5").rename(copy / "final.h5.part")
    for folder in ("snapshots", "database", "recovery"):
        shutil.rmtree(copy / folder)
    (copy / "status").write_text("running\n")

    run = Run(copy)
    assert np.array_equal(run.stats, whole.stats[:-1]) and run.events == whole.events
    assert [table["time"][-1] for table in (run.spectra, run.spectra_2d, run.pdfs)] == [0.4] * 3
    assert "reach t = 0.55 of 0.6" in report.write(copy, copy / "report").read_text()
    assert drawn(copy / "report") == FIGURES - {"cuts"}


def test_a_run_with_no_rows_yet_gets_a_page(finished, tmp_path):
    shutil.copy(finished / "case.toml", tmp_path)
    (tmp_path / "stats.csv").write_text("step,ti")
    assert "unfinished" in report.write(tmp_path, tmp_path / "report").read_text()


@pytest.mark.filterwarnings("error")
def test_a_fluid_at_rest_is_drawn_without_warnings(tmp_path):
    out = run_case(tmp_path / "rest", case="grid = { n = 8 }\ntime = { end = 0.0 }")
    report.write(out, out / "report")
    assert drawn(out / "report") == FIGURES - {"pdfs"}


def test_the_tail_of_a_table_ends_with_the_same_rows(finished):
    whole, tail = (read_table(finished / "spectra_2d.csv", tail=size) for size in (None, 999))
    assert 0 < len(tail) < len(whole) and np.array_equal(tail, whole[-len(tail) :])


def test_densities_are_drawn_in_standard_deviations(finished):
    pdfs = Run(finished).pdfs
    value, density = scales.standardised(pdfs[pdfs["quantity"] == "vorticity3"])
    moments = [np.sum(density * value**power) * (value[1] - value[0]) for power in range(3)]
    assert moments == pytest.approx([1, 0, 1], abs=0.02)


def test_a_folder_without_a_run_is_refused_in_one_line(tmp_path):
    done = postproc(tmp_path, check=False)
    assert done.returncode == 1 and list(tmp_path.iterdir()) == []
    assert done.stderr == f"error: {tmp_path} is not the folder of a run: it has no case.toml\n"


@pytest.mark.parametrize("name", ["case.toml", "stats.csv", "events.jsonl", "final.h5"])
def test_a_damaged_file_is_named(copy, name):
    (copy / name).write_text("one, two\nthree\n")
    with pytest.raises(InputError, match=name):
        report.write(copy, copy / "report")


def test_a_newer_format_is_refused(copy):
    with h5py.File(copy / "final.h5", "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match="format version 2"):
        report.write(copy, copy / "report")
