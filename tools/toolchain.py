"""Creates .toolchain/: native libraries from conda-forge, and the settings that Cargo needs.

The Makefile runs this with the Python of .toolchain/venv. A library that the site provides, named
by MPICC, HDF5_DIR, FFTW_DIR or LIBTORCH, is used as it is and not installed.

Given a folder and packages as arguments, it installs just those there.
"""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

ROOT = Path(__file__).resolve().parent.parent
PREFIX = ROOT / ".toolchain"

# The variable that names the site's copy: (package, the variable's value for our own copy).
LIBRARIES = {
    "MPICC": ("openmpi 5.0.11.*", PREFIX / "bin/mpicc"),
    "HDF5_DIR": ("hdf5 1.14.6.* mpi_openmpi*", PREFIX),
    "FFTW_DIR": ("fftw 3.3.11.* nompi*", PREFIX),
    "LIBTORCH": ("libtorch 2.10.0.* cpu_generic*", PREFIX),
    "LIBCLANG_PATH": ("libclang 18.*", PREFIX / "lib"),
}


async def create(prefix: Path, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


def link_site_launcher(mpicc: str) -> None:
    """Makes .toolchain/bin/mpirun the launcher that belongs to the site's `mpicc`."""
    found = shutil.which(mpicc)
    if found is None:
        sys.exit(f"error: MPICC = {mpicc} is not a program")
    link = PREFIX / "bin/mpirun"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(found).with_name(Path(found).name.replace("mpicc", "mpirun")))


def main() -> None:
    wanted = dict(LIBRARIES)
    if os.environ.get("TORCH") == "0":
        del wanted["LIBTORCH"]
    site = {name: os.environ[name] for name in wanted if os.environ.get(name)}
    if ("MPICC" in site) != ("HDF5_DIR" in site):
        sys.exit("error: set both MPICC and HDF5_DIR: parallel HDF5 works only with its own MPI")
    ours = {name: library for name, library in wanted.items() if name not in site}
    if ours:
        print("installing", ", ".join(spec.split()[0] for spec, _ in ours.values()), flush=True)
        asyncio.run(create(PREFIX, [spec for spec, _ in ours.values()]))

    settings = site | {name: str(path) for name, (_, path) in ours.items()}
    if "MPICC" in site:
        link_site_launcher(site["MPICC"])
    else:
        settings["OMPI_CC"] = "cc"
    if "LIBCLANG_PATH" in ours:
        # The bare libclang has no stddef.h of its own, so it borrows the C compiler's.
        headers = subprocess.check_output(["cc", "-print-file-name=include"], text=True)
        settings["BINDGEN_EXTRA_CLANG_ARGS"] = shlex.join(["-isystem", headers.strip()])
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()
    ]
    config = ROOT / ".cargo/config.toml"
    config.parent.mkdir(exist_ok=True)
    config.write_text("\n".join(["# Written by tools/toolchain.py.", "[env]", *lines, ""]))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        asyncio.run(create(Path(sys.argv[1]), sys.argv[2:]))
    else:
        main()
    # The installer's threads can crash an interpreter that shuts down around them.
    sys.stdout.flush()
    os._exit(0)
