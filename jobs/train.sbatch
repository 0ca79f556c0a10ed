#!/usr/bin/env bash
# Trains a gap filler on one GPU, requeued until its budget is spent.
#
#     jobs/submit jobs/train.sbatch --method unet --data train.h5 --mask squares:32 --out MODEL ...
#
#SBATCH --job-name=proudman-train
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

# SLURM runs a copy of this file, so the repository is known only from jobs/submit or the folder.
root=${PROUDMAN_ROOT:-$PWD}
# shellcheck source=jobs/requeue.sh
source "$root/jobs/requeue.sh" || { echo "error: submit with jobs/submit" >&2; exit 1; }

split_arguments "$@"
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}}
before=$(stamp "$out.resume")
say "launch $((SLURM_RESTART_COUNT + 1)) of job $job"
supervise "$program" train "$@"
code=$?
((code)) || exit 0
[[ $code == 75 || -n $signalled ]] || fail "the training has failed; it is not requeued"
requeue "the training has stopped" "$before" "$(stamp "$out.resume")"
