# Real Slurm behind the example's submit filter. Each attempt leaves its exit status and its words in /mnt.
set -eu
. /mnt/slurm-cluster.sh
limits=/var/lib/guacs-quota/limits

attempt() {
    local status=0
    as "${@:2}" > "/mnt/$1.said" 2>&1 || status=$?
    echo "$status" > "/mnt/$1.status"
}

submit() {
    attempt "$1" "$2" sbatch --hold --wrap true "${@:3}"
}

is_taken() {
    as "$1" sbatch --test-only --wrap true "${@:2}"
}

is_refused() {
    ! is_taken "$@"
}

update() {
    guacs quota sync "$limits" --federation /mnt/federation.toml "$@"
}

cp /mnt/job_submit.lua /etc/slurm
mkdir "${limits%/*}"
start_service
service=$!
start_slurm JobSubmitPlugins=lua GresTypes=gpu
submit no-file alice

guacs quota sync "$limits" --federation /mnt/federation.toml --follow --interval 0.3 &
syncing=$!
wait_until 120 test -e "$limits"

submit room alice --account=virology --time=60
submit too-large alice --account=virology --time=600 --ntasks=2
submit small-array alice --account=virology --time=60 --array=1-3,2-4,10-20:10%2
submit large-array alice --account=virology --time=60 --array=0-999%2
submit partitions-time alice --account=virology --partition=short --array=1-60
submit gpus alice --account=virology --time=60 --gres=gpu:a100:2 --array=1-2
submit spent bob --account=PHYSICS
submit spent-quota bob --account=climate
submit lapsed bob --account=history
submit spent-user joao
submit odd-account alice "--account=x'; %s"
attempt moved alice scontrol update jobid=1 account=physics
attempt enlarged alice scontrol update jobid=1 numcpus=8
attempt renamed alice scontrol update jobid=1 name=other

guacs bank grant physics --core-hours 10 --since 2000 --until 3000
wait_until 120 is_taken bob --account=physics
submit granted bob --account=physics --time=60

kill "$syncing" "$service"
wait "$syncing" "$service"
submit within-grace alice --account=virology --time=60
for choice in refuse keep allow; do
    ! update --grace 1 --when-away "$choice" || exit 1
    [ "$choice" != refuse ] || wait_until 120 is_refused alice --account=virology --time=60
    submit "$choice-room" alice --account=virology --time=60
    submit "$choice-spent" bob --account=climate
    submit "$choice-unlimited" alice --account=other
done
