#!/bin/bash
# Runs Python with the arguments listed in /mnt/arguments, in a box whose processes are all that a collector can see.
set -euo pipefail

cd "$(dirname "$0")/../.."
mapfile -t arguments < /mnt/arguments
"$GUACS_PYTHON" -B "${arguments[@]}"
