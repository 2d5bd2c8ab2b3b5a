#!/bin/bash
# Runs jobs of every kind on a real Slurm, while one publisher follows its logs and another polls sacct.
# /mnt/jobs.tsv gets each job's name and id.
set -euo pipefail
source "$(dirname "$0")/slurm-cluster.sh"

# submit USER NAME OPTION...    sets $job
submit() {
    job=$(as "$1" sbatch --parsable --job-name="$2" "${@:3}")
    printf '%s\t%s\n' "${2//$'\n'/\\n}" "$job" >> /mnt/jobs.tsv
}

run_jobs_that_end_by_themselves() {
    submit alice ok --wrap 'sleep 1'
    submit alice fails --wrap 'exit 3'
    submit bob signalled --wrap 'kill -9 $$'
    submit alice sweep --array=1-2 --wrap '[ $SLURM_ARRAY_TASK_ID = 1 ]'
    submit joao $'simulação | JobState=FAILED\nrun 2' --wrap true
    local folder="/tmp/a ReservationName= Tres=cpu=1 Account=physics QOS=free WcKey="
    as joao mkdir "$folder"
    submit joao $'a\nJobId=999 UserId=bob(1002) GroupId=bob(1002) Name=b' --chdir="$folder" --wrap true
    as joao sbatch --wrap true \
        --partition=$'x\n[2001-01-01T00:00:00.000] sched: Allocate JobId=998 NodeList=node01 #CPUs=8' || true
    submit joao burn --partition=short --cpus-per-task=2 --mem=500 --time=5 \
        --wrap "srun perl -e '\$held = q(x) x (50 << 20); 1 while (times)[0] < 0.5; sleep 3'"
}

run_jobs_that_are_withdrawn() {
    submit bob held --hold --wrap true
    as bob scancel "$job"

    submit bob cancelled --wrap 'sleep 600'
    wait_until 120 job_is "$job" RUNNING
    sleep 1
    as bob scancel "$job"

    submit alice again --requeue --wrap '[ -n "$SLURM_RESTART_COUNT" ] || sleep 600; sleep 1'
    wait_until 120 job_is "$job" RUNNING
    sleep 1
    scontrol requeue "$job"
    wait_until 120 job_is "$job" PENDING
    scontrol update JobId="$job" StartTime=now+3 # a start in the second of the requeue is refused
}

run_a_job_that_is_suspended() {
    submit alice paused --wrap 'until [ -e /tmp/resumed ]; do sleep 0.2; done'
    wait_until 120 job_is "$job" RUNNING
    sleep 1
    scontrol suspend "$job"
    sleep 3
    scontrol resume "$job"
    touch /tmp/resumed
}

all_ends_are_recorded() {
    local ends
    ends=$(sacct --allusers --noheader --starttime=now-1hour --format=End) && [[ $ends != *Unknown* ]]
}

# sreport reads hourly totals, which slurmdbd would make only once the hour is over. It also ends a report at
# the whole hour nearest to now, so its clock is put forward.
write_sreport() {
    local since until
    since=$(date --date='1 hour ago' +%FT%H:00:00) until=$(date --date='1 hour' +%FT%H:00:00)
    sacctmgr --immediate rollup "$since" "$until" > /dev/null
    faketime -f +2h sreport --noheader --parsable2 -t seconds cluster UserUtilizationByAccount \
        Start="$since" End="$until" Format=Login,Account,Used > /mnt/sreport.txt
    [ -s /mnt/sreport.txt ]
}

start_accounting
start_slurm
start_service
guacs publish slurm /var/log/slurm --follow --state /tmp/logs 2> /mnt/logs.log &
following=$!
guacs publish sacct --follow --poll-interval 1 --state /tmp/polled 2> /mnt/polled.log &
polling=$!

run_jobs_that_end_by_themselves
run_jobs_that_are_withdrawn
run_a_job_that_is_suspended
wait_until 180 queue_is_empty

cp /var/log/slurm/{jobcomp,slurmctld}.log /mnt
runs=$(grep -c ' DerivedExitCode=' /mnt/jobcomp.log)
env -C "$(dirname "$0")/../.." "$GUACS_PYTHON" -m tests.publishers.formats.await_runs "$runs" slurm
wait_until 120 all_ends_are_recorded
sacct --duplicates --parsable2 --jobs="$(cut -f2 /mnt/jobs.tsv | paste -sd,)" --format=ALL > /mnt/sacct-all.txt
wait_until 120 write_sreport
kill "$following" "$polling"
wait "$following" "$polling"
guacs publish sacct --state /tmp/polled 2>> /mnt/polled.log
