#!/bin/bash
# Inside a box: starts Slurm with a node of 2 CPUs and $1 MB, and leaves it running.
set -euo pipefail
source "$(dirname "$0")/slurm-cluster.sh"

prepare_host
sed -i "s/CoresPerSocket=8/CoresPerSocket=2/; s/RealMemory=8000/RealMemory=$1/; s/^MessageTimeout=.*/MessageTimeout=8/" \
    /etc/slurm/slurm.conf
start_slurm
