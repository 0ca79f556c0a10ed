#!/usr/bin/env bash
# One campaign for each index of a job array, in DIR/<index>. The index is its seed, and replaces
# %a in the arguments.
#
#     jobs/submit --array=1-8 jobs/array.sbatch CASE.toml [--out DIR] [--set physics.omega=%a]...
#
#SBATCH --job-name=proudman-array
#SBATCH --array=1-4
#SBATCH --output=%x-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

# SLURM runs a copy of this file, so the repository is known only from jobs/submit or the folder.
root=${PROUDMAN_ROOT:-$PWD}
# shellcheck source=jobs/campaign.sh
source "$root/jobs/campaign.sh" || { echo "error: submit with jobs/submit" >&2; exit 1; }

read_arguments "${@//%a/$SLURM_ARRAY_TASK_ID}"
out=$out/$SLURM_ARRAY_TASK_ID
campaign --set "seed=$SLURM_ARRAY_TASK_ID"
