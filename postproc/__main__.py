"""Draws the report of a run, finished or not: one HTML file, and its figures as PNG files."""

import argparse
from pathlib import Path

from . import report
from .style import run_command

parser = argparse.ArgumentParser(prog="python -m postproc", description=__doc__)
parser.add_argument("run", type=Path, metavar="RUN_DIR", help="the folder of the run")
parser.add_argument("--out", type=Path, metavar="DIR", help="default: RUN_DIR/report")
arguments = parser.parse_args()
run_command(lambda: report.write(arguments.run, arguments.out or arguments.run / "report"))
