#!/bin/bash
# Polls a real Slurm through what goes wrong at real sites. After each poll, /mnt/NAME.json has the site's records,
# /mnt/NAME.log what it said, and /mnt/NAME.status its exit status.
set -euo pipefail
source "$(dirname "$0")/slurm-cluster.sh"
DAY=86400

# [ahead=SECONDS] [user=LOGIN] poll NAME STATE [OPTION...]      `ahead` sets the publisher's clock forward
poll() {
    local status=0 login=${user:-root}
    local program="import runpy, time; real = time.time; time.time = lambda: real() + ${ahead:-0}
runpy.run_module('guacs', run_name='__main__')"
    # The capability is that of the example unit.
    setpriv --reuid="$login" --regid="$login" --clear-groups --{inh,ambient}-caps=+dac_read_search \
        env SACCT_FEDERATION=1 SACCT_FORMAT=jobid SLURM_TIME_FORMAT=relative \
        "$GUACS_PYTHON" -c "$program" publish sacct --state "/tmp/$2" "${@:3}" 2> "/mnt/$1.log" || status=$?
    echo "$status" > "/mnt/$1.status"
    guacs query --to json > "/mnt/$1.json"
}

# run USER NAME COMMAND [OPTION...]    sets $job
run() {
    job=$(as "$1" sbatch --parsable --job-name="$2" --wrap "$3" "${@:4}")
    wait_until 120 job_is "$job" COMPLETED
}

is_recorded() {
    local states
    states=$(sacct --noheader --parsable2 --jobs="$job" --format=State,Partition,End)
    [[ $states == "COMPLETED|batch"* && $states != *Unknown* ]]
}

forget_records() {
    guacs history delete --site "$GUACS_SITE" --source slurm --yes
}

# backdate job|step DAYS CONDITION COLUMN...      in place of waiting for days
backdate() {
    local column
    for column in "${@:4}"; do
        mariadb slurm_acct_db -e "update example_$1_table set $column = $column - $2 * $DAY where $3"
    done
}

start_accounting
start_slurm
start_service
useradd guacs

# A job that ended three days ago, and one that began then with a step that did all its work
run bob old true
wait_until 120 is_recorded
backdate job 3 "id_job = $job" time_{submit,eligible,start,end}
backdate step 3 true time_{start,end}
run alice long "srun perl -e '1 while (times)[0] < 0.5'"
wait_until 120 is_recorded
backdate job 3 "id_job = $job" time_{submit,eligible,start}
backdate step 3 "id_step = 0" time_{start,end}
run joao $'a|b\n99|99|fake|example|bob|physics|bob|batch|normal|COMPLETED|0:0\n\x01c' true
wait_until 120 is_recorded
poll steps main
poll since main --since "$(date --date='4 days ago' +%F)"

# slurmdbd comes back after "three days", and is polled before slurmctld has sent what it kept.
dbd=$(cat /run/slurm/slurmdbd.pid)
kill "$dbd"
wait_until 120 test ! -e /run/slurm/slurmdbd.pid
run alice during-outage true
poll outage main
kill -STOP "$(cat /run/slurm/slurmctld.pid)"
echo PrivateData=jobs >> /etc/slurm/slurmdbd.conf
start_slurmdbd
ahead=$((3 * DAY)) poll before-backlog main
kill -CONT "$(cat /run/slurm/slurmctld.pid)"
wait_until 120 is_recorded
ahead=$((3 * DAY)) poll after-backlog main

# The clock is put right. The second state is what the first release saved while its clock was ahead.
run bob after-step true
wait_until 120 is_recorded
poll clock main
forget_records
mkdir /tmp/upgraded
echo "{\"version\": 1, \"format\": \"sacct\", \"polled_until\": $(($(date +%s) + 3 * DAY))}" > /tmp/upgraded/state.json
poll upgraded upgraded

forget_records
user=guacs poll private unprivileged
sacctmgr --immediate add user guacs Account=root AdminLevel=Operator > /dev/null
user=guacs poll operator unprivileged
