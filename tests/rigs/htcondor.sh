#!/bin/bash
# Runs jobs on a real HTCondor personal pool, while a publisher follows the file of it that /mnt/followed names.
set -euo pipefail

root=/opt/guacs-htcondor # made by .ci/install-htcondor
pool=/home/alice/pool

as_alice() {
    chroot --userspec=alice:alice "$root" \
        env -C /home/alice HOME=/home/alice CONDOR_CONFIG="$pool/condor_config" "$@"
}

start_pool() {
    useradd --create-home alice
    local folder
    for folder in /dev /etc /home /proc /tmp /usr/share/zoneinfo; do
        mkdir -p "$root$folder"
        mount --rbind "$folder" "$root$folder"
    done
    as_alice mkdir -p "$pool"/{log,spool,execute,lock,run}
    cat > "$pool/condor_config" << END
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = $pool
LOCK = $pool/lock
RUN = $pool/run
EVENT_LOG = $pool/log/EventLog
HISTORY = $pool/spool/history
JOB_EPOCH_HISTORY = $pool/spool/epoch_history

DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
CONDOR_HOST = 127.0.0.1
USE_SHARED_PORT = false
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = alice@*
ALLOW_DAEMON = alice@*
ALLOW_NEGOTIATOR = alice@*
ALLOW_ADMINISTRATOR = alice@*

# More than the box has, and no waiting
NUM_CPUS = 8
MEMORY = 8000
BASE_CGROUP =
RUNBENCHMARKS = false
STARTD_DETECT_GPUS =
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
END
    as_alice condor_master
    wait_until 120 as_alice condor_q
}

# submit NAME SHELL-COMMAND [LINE...]    sets $job
submit() {
    echo "$2" > "/home/alice/$1.sh"
    local lines=(executable=/bin/sh transfer_executable=false "arguments=/home/alice/$1.sh" "batch_name=$1" request_memory=100)
    job=$(printf '%s\n' "${lines[@]}" "${@:3}" queue | as_alice condor_submit -terse -)
    job=${job%% *}
    printf '%s\t%s\n' "$1" "$job" >> /mnt/jobs.tsv
}

# has_started JOB
has_started() {
    grep -q "^001 (0*${1%.*}\.000\." "$pool/log/EventLog"
}

history_is_whole() {
    [ "$(grep -c '^\*\*\*' "$pool/spool/history")" = "$(wc -l < /mnt/jobs.tsv)" ]
}

start_pool
start_service
guacs publish htcondor "$pool/$(< /mnt/followed)" --follow --state /tmp/state 2> /mnt/publisher.log &
publisher=$!

submit removed 'sleep 600'
running=$job
submit ok 'sleep 2' request_cpus=2 accounting_group=virology
submit fails 'exit 3'
submit signalled 'kill -9 $$'
submit held true hold=true
as_alice condor_rm "$job"
wait_until 120 has_started "$running"
sleep 1
as_alice condor_rm "$running"

wait_until 120 history_is_whole
cp "$pool"/spool/{,epoch_}history "$pool/log/EventLog" /mnt
as_alice condor_history -json > /mnt/history.json
env -C "$(dirname "$0")/../.." "$GUACS_PYTHON" -m tests.publishers.formats.await_runs "$(wc -l < /mnt/jobs.tsv)" htcondor
kill "$publisher"
wait "$publisher"
