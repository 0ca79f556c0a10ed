#!/usr/bin/env bash
# The TURB-Rot paper's nudging experiment at 256³ on 4×4 ranks, requeued until it is complete.
#
#     jobs/submit jobs/nudging.sbatch [--out DIR] [--set KEY=VALUE]...
#
#SBATCH --job-name=proudman-nudging
#SBATCH --ntasks=16
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

# SLURM runs a copy of this file, so the repository is known only from jobs/submit or the folder.
root=${PROUDMAN_ROOT:-$PWD}
# shellcheck source=jobs/campaign.sh
source "$root/jobs/campaign.sh" || { echo "error: submit with jobs/submit" >&2; exit 1; }

read_arguments "$root/input/nudging.toml" "$@"
campaign --set 'compute.ranks=[4,4]'
