#!/bin/bash
# Times rounds of submissions, with the submit filter and without in turn. /mnt/enforced and /mnt/plain get nanoseconds.
set -euo pipefail
source /mnt/slurm-cluster.sh
limits=/var/lib/guacs-quota/limits

is_stopped() {
    [ ! -s /run/slurm/slurmctld.pid ] && ! scontrol ping
}

# round NAME [SETTING]
round() {
    scontrol shutdown slurmctld
    wait_until 120 is_stopped
    sed -i /^JobSubmitPlugins=/d /etc/slurm/slurm.conf
    echo "${2:-}" >> /etc/slurm/slurm.conf
    slurmctld -c
    wait_until 120 sinfo
    local began job refused=enforced
    sbatch --quiet --hold --account=p1 --time=6000 --wrap true 2> /dev/null && refused=plain
    [ "$refused" = "$1" ]
    began=$(date +%s%N)
    for job in $(seq "$(cat /mnt/jobs)"); do
        sbatch --quiet --hold --account="p$job" --time=60 --wrap true
    done
    echo $(($(date +%s%N) - began)) >> "/mnt/$1"
}

cp /mnt/job_submit.lua /etc/slurm
mkdir "${limits%/*}"
start_service
start_slurm JobSubmitPlugins=lua
guacs quota sync "$limits" --follow &
wait_until 120 test -e "$limits"
for _ in 1 2 3 4 5 6 7; do
    round plain
    round enforced JobSubmitPlugins=lua
done
