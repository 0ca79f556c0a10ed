// The least that a conventional right-hand side costs: six inverse and three forward 3-D transforms
// by FFTW-MPI, in double precision, with measured plans and transposed spectra. Prints the seconds.
#include <fftw3-mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    MPI_Init(&count, &words);
    fftw_mpi_init();
    const ptrdiff_t n = atol(words[1]);
    ptrdiff_t extent[4];
    const ptrdiff_t size = fftw_mpi_local_size_3d_transposed(
        n, n, n / 2 + 1, MPI_COMM_WORLD, extent, extent + 1, extent + 2, extent + 3);

    // Velocity and vorticity go to the points; their cross product comes back.
    fftw_complex *arrays[6];
    for (int a = 0; a < 6; a++) arrays[a] = fftw_alloc_complex(size);
    fftw_plan to_points = fftw_mpi_plan_dft_c2r_3d(
        n, n, n, arrays[0], *arrays[0], MPI_COMM_WORLD, FFTW_MEASURE | FFTW_MPI_TRANSPOSED_IN);
    fftw_plan to_modes = fftw_mpi_plan_dft_r2c_3d(
        n, n, n, *arrays[0], arrays[0], MPI_COMM_WORLD, FFTW_MEASURE | FFTW_MPI_TRANSPOSED_OUT);

    double fastest = 1e300;
    for (int round = 0; round < 4; round++) {
        for (int a = 0; a < 6; a++)
            for (ptrdiff_t i = 0; i < size; i++) arrays[a][i][0] = arrays[a][i][1] = 1e-3 * (i % 11);
        MPI_Barrier(MPI_COMM_WORLD);
        double seconds = -MPI_Wtime();
        for (int a = 0; a < 6; a++) fftw_mpi_execute_dft_c2r(to_points, arrays[a], *arrays[a]);
        for (int a = 0; a < 3; a++) fftw_mpi_execute_dft_r2c(to_modes, *arrays[a], arrays[a]);
        MPI_Barrier(MPI_COMM_WORLD);
        seconds += MPI_Wtime();
        if (seconds < fastest) fastest = seconds;
    }
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) printf("%g\n", fastest);
    return MPI_Finalize();
}
