# shellcheck shell=bash
# A campaign: `proudman run` until the run is complete, then its plane sets and its report.

# shellcheck source=jobs/requeue.sh
source "$root/jobs/requeue.sh"

# Sets $case_file, $out and $others from CASE.toml [ARGUMENTS]. The default folder is the program's.
read_arguments() {
    [[ -n $1 && $1 != -* ]] || fail "the first argument must be the case file"
    case_file=$1
    split_arguments "${@:2}"
    local name=${case_file##*/}
    if [[ -n $out ]]; then
        return
    elif [[ $name == case.toml ]] && grep -qs '^# Written by proudman' "$case_file"; then
        out=$(dirname -- "$case_file")
    else
        out=runs/${name%.*}
    fi
}

has_ulfm() {
    local info
    info=$(dirname "$(readlink -f "$(command -v "$mpirun")")")/ompi_info
    [[ $ulfm == auto ]] && "$info" 2>/dev/null | grep -q 'FT MPI support: yes'
}

# Sets $launch to the command that starts the ranks, up to the program's own arguments.
choose_launch() {
    local tasks=${SLURM_NTASKS:-$SLURM_JOB_NUM_NODES} standby=()
    [[ $ulfm =~ ^(auto|no)$ ]] || fail "ulfm = $ulfm must be auto or no"
    [[ $spares =~ ^(0|[1-9][0-9]*)$ ]] || fail "spares = $spares must be a whole number"
    ((tasks > 1)) || spares=0
    ((spares < tasks)) || fail "spares = $spares leaves none of the job's $tasks tasks to work"
    if ((SLURM_JOB_NUM_NODES == 1)); then
        export OMPI_MCA_btl=${OMPI_MCA_btl:-^tcp}
    fi
    if [[ $launcher == srun ]]; then
        # A death must end the other ranks, which would wait for ever; but the code of a stop must not.
        launch=(srun --kill-on-bad-exit=0 --wait=60 "${srun_options[@]}" --ntasks=$((tasks - spares)))
    elif [[ $launcher != mpirun ]]; then
        fail "launcher = $launcher must be mpirun or srun"
    elif ! command -v "$mpirun" >/dev/null; then
        fail "mpirun = $mpirun is missing"
    elif ((tasks > 1)) && has_ulfm; then
        # Without async_mpi_finalize, the survivors of a death can hang at the very end.
        launch=("$mpirun" --with-ft ulfm --mca async_mpi_finalize 1 "${mpirun_options[@]}" -n "$tasks")
        ((spares == 0)) || standby=(--set "compute.spares=$spares")
    else
        launch=("$mpirun" "${mpirun_options[@]}" -n $((tasks - spares)))
    fi
    launch+=("$program" run "${standby[@]}")
}

checkpointed_step() {
    sed -n 's/^{"step":\([0-9]*\),.*"event":"checkpoint".*/\1/p' "$out/events.jsonl" 2>/dev/null | tail -n 1
}

make_products() {
    local code=0
    if [[ $products == *planes* && -d $out/database && ! $out/planes/test.h5 -nt $out/final.h5 ]]; then
        "$program" dataset "$out" --out "$out/planes" --overwrite "${dataset_options[@]}" || code=1
    fi
    if [[ $products == *report* ]]; then
        PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} "$python" -m postproc "$out" || code=1
    fi
    return "$code"
}

# campaign [SETTINGS]. The user's arguments come after them, and so win.
campaign() {
    local status_before step_before status=failed code reason log=/proc/$$/fd/2 log_size
    choose_launch
    launch+=("$case_file" --out "$out" "$@" "${others[@]}")
    status_before=$(stamp "$out/status") step_before=$(checkpointed_step)
    say "launch $((SLURM_RESTART_COUNT + 1)) of job $job: ${launch[*]@Q}"
    log_size=$(stat --dereference --format=%s "$log")
    supervise "${launch[@]}"
    code=$?

    # A launcher's exit code is no guide once a rank has died, so the run's own status decides. One
    # that this launch did not write is an earlier launch's: then either the program refused to
    # start, and said why in the log, or it never got that far.
    if [[ $(stamp "$out/status") != "$status_before" ]]; then
        status=$(<"$out/status")
    elif ! tail -c "+$((log_size + 1))" "$log" 2>/dev/null | grep -a '^error: ' >/dev/null; then
        status=unstarted
    fi
    case $status in
        complete)
            make_products && exit 0
            [[ -n $signalled ]] || fail "the run in $out is complete, but its plane sets or report are not"
            reason="the plane sets or the report were interrupted"
            ;;
        unstarted) reason="the ranks did not start, with code $code" ;;
        stopped) reason="the run has stopped" ;;
        running)
            # On a full disk, a run cannot even record that it has failed.
            (trap 'rm -f -- "$out/probe.part"' EXIT && echo >"$out/probe.part") ||
                fail "cannot write to $out; the run is not requeued"
            reason="the ranks have died, with code $code"
            ;;
        *) fail "the run in $out has failed, for the reason above; it is not requeued" ;;
    esac
    requeue "$reason" "$step_before" "$(checkpointed_step)"
}
