"""Running the binary and the report from the Python tests."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("PROUDMAN", ROOT / "target/release/proudman"))
# One node, whose cores the ranks share.
ONE_NODE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}

# A small forced, rotating run with every kind of output.
CASE = """
seed = 7
grid = { n = 16 }
physics = { omega = 2.0, viscosity = 0.02, friction = 0.1, friction_kmax = 2.0 }
forcing = { injection = 0.5, kmin = 2.0, kmax = 4.0 }
initial = { kind = "random" }
time = { end = 0.6 }
output = { stats_every = 0.05, spectra_every = 0.2, snapshot_every = 0.3 }
database = { start = 0.1, every = 0.2, n = 8 }
"""


def call(*command, check=True, env=None, cwd=ROOT):
    env = os.environ | ONE_NODE | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=cwd, timeout=240)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def proudman(*arguments, ranks=1):
    mpirun = [ROOT / ".toolchain/bin/mpirun", "--oversubscribe", "--bind-to", "none"]
    return call(*([*mpirun, "-n", str(ranks)] if ranks > 1 else []), BINARY, *arguments)


def run_case(out, *settings, case=CASE, ranks=1):
    path = out.with_name("input.toml")
    path.write_text(case)
    proudman("run", path, "--out", out, *(f"--set={one}" for one in settings), ranks=ranks)
    return out


def postproc(*arguments, check=True):
    return call(sys.executable, "-m", "postproc", *arguments, check=check)
