# shellcheck shell=bash disable=SC2034
# The settings of this site: the one file to edit. $root is the repository. A PROUDMAN_* variable
# in the environment of sbatch overrides its line here.

# What jobs/submit asks of sbatch for every job, such as (--account=abc --partition=long), and for
# each kind of job. Options on its command line win.
all_jobs=(--time=12:00:00)
cpu_job=(--ntasks=32)
array_job=(--ntasks=8)
gpu_job=(--mem=16G)
train_job=(--cpus-per-task=4 --mem=32G)

# Runs at the start of every job. Load the modules that the program was built with.
prepare() {
    : # module load openmpi hdf5
}

: "${root:?}"
program=${PROUDMAN:-$root/target/release/proudman}
python=${PROUDMAN_PYTHON:-$root/.toolchain/venv/bin/python}

# mpirun or srun. Only under mpirun can a job outlive a rank.
launcher=${PROUDMAN_LAUNCHER:-mpirun}
mpirun=${PROUDMAN_MPIRUN:-$root/.toolchain/bin/mpirun}
mpirun_options=()
srun_options=(--mpi=pmix)

# auto launches with ULFM if the MPI has it; no never does.
ulfm=${PROUDMAN_ULFM:-auto}
# How many of a job's tasks stand by to replace dead ranks. Without ULFM they stay idle.
spares=${PROUDMAN_SPARES:-0}

# A job gives up after this many launches in a row that saved no progress.
max_stalls=${PROUDMAN_MAX_STALLS:-3}

# What a complete run gets: "planes report", "planes", "report" or "none". And the options of `proudman dataset`.
products=${PROUDMAN_PRODUCTS:-planes report}
dataset_options=()
