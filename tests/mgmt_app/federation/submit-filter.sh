# Real Slurm behind the example's submit filter. Each attempt leaves its exit status and its words in /mnt.
set -eu
. /mnt/slurm-cluster.sh

attempt() {
    local status=0
    as "${@:2}" > "/mnt/$1.said" 2>&1 || status=$?
    echo "$status" > "/mnt/$1.status"
}

submit() {
    attempt "$1" "$2" sbatch --hold --wrap true "${@:3}"
}

printf '#!/bin/sh\nexec %s -m guacs "$@"\n' "$GUACS_PYTHON" > /opt/guacs
chmod 755 /opt/guacs
install -D -m 644 /mnt/federation.toml /etc/guacs/federation.toml
sed 's|/usr/local/bin/guacs|/opt/guacs|; s|MOST_SECONDS = 8|MOST_SECONDS = 50|' /mnt/job_submit.lua > /etc/slurm/job_submit.lua

start_service
service=$!
# The Python that runs these tests may lie where only root can read.
start_slurm JobSubmitPlugins=lua SlurmUser=root

submit room alice --account=virology --time=60
submit too-large alice --account=virology --time=600 --ntasks=2
submit small-array alice --account=virology --time=60 --array=1-3,2-4,10-20:10%2
submit large-array alice --account=virology --time=60 --array=0-999%2
submit spent bob --account=PHYSICS
submit spent-user joao
submit odd-account alice "--account=x'; touch /tmp/marker; '%s"
attempt moved alice scontrol update jobid=1 account=physics
[ ! -e /tmp/marker ]

kill "$service"
wait "$service"
submit service-down alice --account=virology --time=60
