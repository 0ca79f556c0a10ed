#!/usr/bin/env bash
# A resilience study. Each task of the array takes its share of the process grids and seeds, and
# needs as many SLURM tasks as the study's largest run has ranks: see `proudman study --check`.
#
#     jobs/submit --array=1-8 jobs/study.sbatch STUDY.toml [--out DIR] [--set key=value]...
#
#SBATCH --job-name=proudman-study
#SBATCH --array=1-4
#SBATCH --output=%x-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue

# SLURM runs a copy of this file, so the repository is known only from jobs/submit or the folder.
root=${PROUDMAN_ROOT:-$PWD}
# shellcheck source=jobs/campaign.sh
source "$root/jobs/campaign.sh" || { echo "error: submit with jobs/submit" >&2; exit 1; }

read_arguments "$@"
first=$SLURM_ARRAY_TASK_MIN count=$SLURM_ARRAY_TASK_COUNT
((SLURM_ARRAY_TASK_MAX - first + 1 == count)) || fail "the array must be one range, such as 1-8"
study=("$program" study "$case_file" --out "$out" --share "$((SLURM_ARRAY_TASK_ID - first))/$count")
study+=("${others[@]}")
if ((SLURM_JOB_NUM_NODES == 1)); then
    export OMPI_MCA_btl=${OMPI_MCA_btl:-^tcp}
fi
if [[ $launcher == srun ]]; then
    study+=(--no-ulfm -- srun --kill-on-bad-exit "${srun_options[@]}")
else
    has_ulfm || study+=(--no-ulfm)
    study+=(-- "$mpirun" "${mpirun_options[@]}")
fi

last_saved() {
    find -- "$out" \( -name '*.json' -o -name checkpoint.h5 \) -printf '%T@\n' 2>/dev/null | sort -n | tail -n 1
}

before=$(last_saved)
say "launch $((SLURM_RESTART_COUNT + 1)) of job $job: ${study[*]@Q}"
supervise "${study[@]}"
case $? in
    0) ;;
    75) requeue "the study has stopped" "$before" "$(last_saved)" ;;
    *) fail "the study in $out has failed, for the reason above; it is not requeued" ;;
esac
if [[ $products == *report* && -f $out/summary.csv ]]; then
    PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} flock "$out/study.lock" "$python" -m postproc.study "$out"
fi
