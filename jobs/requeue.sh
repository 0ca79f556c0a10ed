# shellcheck shell=bash
# What every job shares: it passes SLURM's warning on to the program, and requeues itself.

signalled=
child=
trap 'signalled=yes; [[ -z $child ]] || kill -s USR1 "$child" 2>/dev/null' USR1 TERM

say() {
    echo "$(date '+%F %T') job: $*"
}

fail() {
    echo "error: $*" >&2
    exit 1
}

[[ -n $SLURM_JOB_ID ]] || fail "this is a job script: start it with jobs/submit or sbatch"
# shellcheck source=jobs/site.sh
source "$root/jobs/site.sh"
prepare || fail "prepare failed, in $root/jobs/site.sh"
[[ $max_stalls =~ ^[1-9][0-9]*$ ]] || fail "max_stalls = $max_stalls must be 1 or more"
command -v "$program" >/dev/null || fail "$program is missing: run make build"

# One task of an array has the array's own number, and by that number all would be requeued.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job=${job:-$SLURM_JOB_ID}
# Holds the count of launches without progress, while the job waits in the queue.
stall_file=$PWD/.proudman-$job.stalls
stalls=0
if ((SLURM_RESTART_COUNT > 0)) && [[ -f $stall_file ]]; then
    stalls=$(<"$stall_file")
fi
rm -f "$stall_file"

# A busy controller drops requests, which must not end a campaign.
persist() {
    for _ in 1 2 3 4 5; do
        "$@" && return
        sleep 5
    done
    return 1
}

# Prints a field of this job, by its code in squeue's format. Times are in seconds since 1970.
job_field() {
    SLURM_TIME_FORMAT=%s persist squeue --noheader --states=all --jobs="$job" --format="$1"
}

# The program stops ahead of this time, which SLURM sets itself only from version 23.02.
end_time=$(job_field %e)
if [[ $end_time =~ ^[0-9]+$ ]]; then
    export SLURM_JOB_END_TIME=$end_time
fi

# Sets $out to the value of --out among the arguments, and $others to all the rest.
split_arguments() {
    out='' others=()
    while (($#)); do
        case $1 in
            --out=*) out=${1#--out=} ;;
            --out) out=$2; shift; [[ -n $out ]] || fail "--out needs a value" ;;
            *) others+=("$1") ;;
        esac
        shift
    done
}

# Prints what changes whenever a file is replaced.
stamp() {
    stat --format='%i %y' -- "$1" 2>/dev/null
}

# Runs a command in the background, because the shell takes no signal while one is in front.
supervise() {
    "$@" &
    child=$!
    # A signal ends a wait early. The last one gives the code of a child that has gone.
    while kill -0 "$child" 2>/dev/null; do
        wait "$child"
    done
    wait "$child"
    local code=$?
    child=
    return "$code"
}

# requeue REASON BEFORE AFTER ends this launch. BEFORE and AFTER differ if it saved any progress.
requeue() {
    # scontrol would bring a cancelled job back to life. One that SLURM requeues needs no help.
    local state
    state=$(job_field '%T %r')
    if [[ -n $state && $state != RUNNING* && $state != *TimeLimit ]]; then
        say "$1; SLURM is ending this job, so it does not requeue itself"
        exit 75
    fi
    if [[ $2 != "$3" ]]; then
        stalls=0
    elif ((++stalls >= max_stalls)); then
        fail "$1, and $stalls launches in a row have saved no progress; giving up"
    fi
    if ((stalls > 0)); then
        echo "$stalls" >"$stall_file" || fail "$1, and the restarts cannot be counted; giving up"
    fi
    say "$1; requeueing"
    persist scontrol requeue "$job" || fail "SLURM refuses to requeue; submit the same job to resume"
    exit 75
}
