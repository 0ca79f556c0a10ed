#!/usr/bin/env bash
# A campaign on MPI ranks, requeued until it is complete.
#
#     jobs/submit --ntasks=64 jobs/cpu.sbatch CASE.toml [--out DIR] [--set KEY=VALUE]...
#
#SBATCH --job-name=proudman-cpu
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

# SLURM runs a copy of this file, so the repository is known only from jobs/submit or the folder.
root=${PROUDMAN_ROOT:-$PWD}
# shellcheck source=jobs/campaign.sh
source "$root/jobs/campaign.sh" || { echo "error: submit with jobs/submit" >&2; exit 1; }

read_arguments "$@"
# shellcheck disable=SC2119
campaign
