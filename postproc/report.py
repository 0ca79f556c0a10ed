"""The report of one run: which figures it has, in what order, and what they say."""

import json
from pathlib import Path

from . import fields, history, scales
from .folder import Event, Run, Table, open_hdf5
from .style import Page, shown

MOST_RECOVERIES = 12


def write(folder: Path, out: Path) -> Path:
    run = Run(folder)
    page = Page(f"Run {folder.resolve().name}", out)
    field = run.latest_field()
    summary(page, run)
    if run.spectra is not None:
        caption = (
            f"The spectrum, and inset the density of vertical vorticity, {span(run, run.spectra)}."
        )
        if field is not None:
            caption += f" Right: the speed on the faces of the box, {source(run, field)}."
        page.figure("overview", fields.overview(run, run.spectra, field), caption)
    recoveries(page, run)
    if run.stats is not None:
        energy(page, run, run.stats)
    statistics(page, run)
    if field is not None:
        page.heading("Cuts")
        caption = f"The planes x₃ = 0, above, and x₂ = 0, below, {source(run, field)}."
        page.figure("cuts", fields.cuts(field), caption)
    events(page, run)
    page.heading("Case")
    page.listing(run.case_text)
    return page.write()


def span(run: Run, table: Table) -> str:
    first, last = run.settled(table)["time"][[0, -1]]
    return f"at t = {last:g}" if first == last else f"averaged over {first:g} ≤ t ≤ {last:g}"


def source(run: Run, field: Path) -> str:
    with open_hdf5(field) as file:
        return f"at t = {file.attrs['time']:g}, from {field.relative_to(run.path)}"


def summary(page: Page, run: Run) -> None:
    reached = 0.0 if run.stats is None else run.stats["time"][-1]
    if run.status != "complete":
        page.warning(
            f"This run is unfinished. Its status is “{run.status}”, "
            f"and its statistics reach t = {reached:g} of {run.end:g}."
        )
    if run.stats is not None and len(after := run.stats[run.stats["inexact"] > 0]):
        page.warning(
            f"From t = {after['time'][0]:g} on, the flow descends from an inexact recovery."
        )
    facts: dict[str, object] = {"status": run.status, "time": reached}
    if run.stats is not None:
        last = run.stats[-1]
        facts["steps"] = int(last["step"])
        facts |= {name: last[name] for name in ("energy", "dissipation", "rossby", "resolution")}
    facts |= {"snapshots": len(run.snapshots), "database files": len(run.database)}
    page.table(list(facts), [list(facts.values())])


def recoveries(page: Page, run: Run) -> None:
    if run.recoveries:
        page.heading("Inexact recoveries")
    if len(run.recoveries) > MOST_RECOVERIES:
        page.paragraph(f"The first {MOST_RECOVERIES} of {len(run.recoveries)} are drawn.")
    logged = {event["step"]: event for event in run.events_of("recovery") if not event["exact"]}
    for number, path in enumerate(run.recoveries[:MOST_RECOVERIES], start=1):
        with open_hdf5(path) as file:
            last = json.loads(file.attrs["inexact_recoveries"])[-1]
        caption = f"Ranks {last['ranks']} at t = {last['time']:g}, recovered by {last['method']}"
        if (error := logged.get(int(path.stem), {}).get("gap_error")) is not None:
            caption += f" with a gap error of {error:.3f}"
        caption += ". The plane x₃ = 0 is shown; lost points are grey."
        page.figure(f"recovery-{number}", fields.recovery(run, path), caption)


def energy(page: Page, run: Run, stats: Table) -> None:
    page.heading("Energy")
    page.figure("energy", history.energy(run, stats), "E = ⟨|v|²⟩/2, and its columnar part.")
    caption = (
        "Left: the rates of gain and loss. Right: the change in energy, and the sum of all gains "
        "and losses. They part by the error of the time step, and at an inexact recovery."
    )
    page.figure("budget", history.budget(stats), caption)
    caption = "The smallest scales are resolved while the resolution is above about 1."
    page.figure("health", history.health(stats), caption)


def statistics(page: Page, run: Run) -> None:
    if run.spectra is not None:
        page.heading("Spectra and flux")
        caption = "Energy by shell through the run, and by wavenumber across and along the axis."
        page.figure("spectra", scales.spectra(run, run.spectra), caption)
        caption = f"The energy flux toward small scales, {span(run, run.spectra)}."
        page.figure("flux", scales.flux(run, run.spectra), caption)
    if run.pdfs is not None:
        page.heading("Probability densities")
        caption = f"Velocity and vertical vorticity in standard deviations, {span(run, run.pdfs)}."
        page.figure("pdfs", scales.densities(run, run.pdfs), caption)


def details(event: Event) -> str:
    hidden = ("step", "time", "event", "wall", "faults")
    known = ((key, value) for key, value in event.items() if value is not None)
    return ", ".join(f"{key} {shown(value)}" for key, value in known if key not in hidden)


def events(page: Page, run: Run) -> None:
    if not run.events:
        return
    page.heading("Events")
    caption = "Every event, at the time of the flow. The table leaves out the checkpoints."
    page.figure("events", history.events(run), caption)
    if listed := [event for event in run.events if event["event"] != "checkpoint"]:
        rows = ([event["step"], event["time"], event["event"], details(event)] for event in listed)
        page.table(["step", "time", "event", "details"], rows)
