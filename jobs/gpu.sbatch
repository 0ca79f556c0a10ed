#!/usr/bin/env bash
# A campaign on one GPU, requeued until it is complete.
#
#     jobs/submit jobs/gpu.sbatch CASE.toml [--out DIR] [--set KEY=VALUE]...
#
#SBATCH --job-name=proudman-gpu
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

# SLURM runs a copy of this file, so the repository is known only from jobs/submit or the folder.
root=${PROUDMAN_ROOT:-$PWD}
# shellcheck source=jobs/campaign.sh
source "$root/jobs/campaign.sh" || { echo "error: submit with jobs/submit" >&2; exit 1; }

read_arguments "$@"
campaign --set compute.device=cuda --set compute.ranks=
