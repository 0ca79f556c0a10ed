"""Prints the seconds that fluidsim's rotating ns3d solver takes for one Runge-Kutta stage."""

import sys
import timeit

from fluiddyn.util import mpi
from fluidsim.solvers.ns3d.solver import Simul


def main() -> None:
    settings = Simul.create_default_params()
    for axis in ("nx", "ny", "nz"):
        setattr(settings.oper, axis, int(sys.argv[1]))
    settings.oper.type_fft = "fft3d.mpi_with_fftwmpi3d"
    settings.f, settings.nu_2, settings.nu_4 = 16.0, 0.0, 1.6e-6
    settings.init_fields.type = "noise"
    settings.output.HAS_TO_SAVE = False
    stepping = settings.time_stepping
    # Its two-stage scheme, whose stages are cheaper than those of its RK4.
    stepping.type_time_scheme, stepping.USE_CFL, stepping.deltat0 = "RK2", False, 5e-4
    step = Simul(settings).time_stepping.one_time_step_computation
    fastest = min(timeit.repeat(step, number=1, repeat=4))
    if mpi.rank == 0:
        print(fastest / 2)


if __name__ == "__main__":
    main()
