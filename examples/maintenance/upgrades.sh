#!/bin/sh
# Records three rounds of upgrades with `guacs run`, and plans the next from them.
# The upgrades are simulated: each one sleeps, and seconds stand for the minutes of a real one.
set -eu

upgrade() {
    guacs run --host "$1" --name "$2" -- sleep "$3"
}

for round in 1 2 3; do
    echo "Recording round $round" >&2
    upgrade node2 firmware 4 &  # an older board, and slower to flash
    upgrade node1 firmware 1
    upgrade node1 kernel 0.5
    upgrade node1 agent 0.1
    wait
done

guacs plan "$(dirname "$0")/pending.csv" --window 4 "$@"
