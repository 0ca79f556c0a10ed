"""Times a stage of Proudman against FFTW-MPI and fluidsim on two ranks, and prints the table.

`make bench` runs this. The peers come from conda-forge and PyPI, into .toolchain/peers. They
are given their fastest time, and Proudman its median.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".toolchain/peers"
PACKAGES = ["python 3.12.*", "pip", "pkg-config", "openmpi 5.*", "fftw * mpi_openmpi*", "mpi4py"]
SOURCES = ROOT / "benches/peers"


def last_line(prefix: Path, *command: object) -> str:
    """The last line that `command` prints on two ranks of the MPI in `prefix`."""
    launch = [prefix / "bin/mpirun", "-n", "2", "--mca", "btl", "^tcp"]
    launch += ["--allow-run-as-root"] if os.geteuid() == 0 else []
    words = [str(word) for word in [*launch, *command]]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.check_output(words, text=True, env=environment).splitlines()[-1]


def prepare_peers() -> Path:
    """Installs the peers, once, and returns the FFTW-MPI program."""
    program = PEERS / "bin/nine_transforms"
    if not program.exists():
        subprocess.check_call([sys.executable, ROOT / "tools/toolchain.py", PEERS, *PACKAGES])
        paths = [f"-I{PEERS}/include", f"-L{PEERS}/lib", f"-Wl,-rpath,{PEERS}/lib"]
        # fluidfft's MPI plug-in is compiled here, against the same FFTW.
        environment = os.environ | {"PATH": f"{PEERS}/bin:{os.environ['PATH']}"}
        environment |= {"OMPI_CC": "cc", "OMPI_CXX": "c++", "CXXFLAGS": paths[0]}
        environment |= {"LDFLAGS": " ".join(paths[1:])}
        install = [f"{PEERS}/bin/python", "-m", "pip", "install", "--quiet"]
        install += ["fluidsim", "pyfftw", "fluidfft-fftw", "fluidfft-fftwmpi"]
        subprocess.check_call(install, env=environment)
        build = ["cc", "-O2", str(SOURCES / "nine_transforms.c"), "-o", str(program), *paths]
        subprocess.check_call([*build, "-lfftw3_mpi", "-lfftw3", "-lmpi", "-lm"])
    return program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[128, 192, 256, 384])
    sizes = parser.parse_args().sizes
    transforms = prepare_peers()

    print("| n | precision | ranks | stage, ms | peak, MiB | FFTW-MPI, ms | fluidsim, ms |")
    print("| --- " * 7 + "|")
    for n in sizes:
        peers = [float(last_line(PEERS, transforms, n))]
        settings = [("f64", "2x1")]
        if n == 256:
            fluidsim = last_line(PEERS, PEERS / "bin/python", SOURCES / "fluidsim_stage.py", n)
            peers.append(float(fluidsim))
            settings += [("f64", "1x2"), ("f32", "2x1")]
        for precision, ranks in settings:
            options = ["--json", "--n", n, "--precision", precision, "--ranks", ranks]
            program = ROOT / "target/release/proudman"
            ours = json.loads(last_line(ROOT / ".toolchain", program, "bench", *options))
            stage = ours["seconds_per_stage"]
            cells = [n, precision, ranks, f"{1e3 * stage:.1f}", ours["peak_bytes"] >> 20]
            cells += [f"{1e3 * peer:.0f} ({peer / stage:.1f}×)" for peer in peers]
            print("|", " | ".join(map(str, [*cells, ""][:7])), "|", flush=True)


if __name__ == "__main__":
    main()
