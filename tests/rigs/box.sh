#!/bin/bash
# Runs a script on a throw-away host, so that real schedulers can be set up without touching this machine.
#
#   box.sh HOST SCRIPT OUT [PATH...]        (as root)
#
# The box has its own processes, host name, /tmp, /run and network, of which only loopback exists. Changes to /etc,
# /var, /home, /opt and /srv vanish with it. OUT is /mnt inside. Each PATH is shared under its own name, wherever it
# lies. Only variables named GUACS* are passed in. When SCRIPT ends, so does everything that it started.
set -euo pipefail
umask 022 # the box has users besides root

if [ "${1:-}" != --inside ]; then
    mkdir -p "$3"
    passed=()
    for name in "${!GUACS@}"; do passed+=("$name=${!name}"); done
    exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 HOME=/root "${passed[@]}" \
        unshare --net --uts --mount --ipc --pid --fork --kill-child --mount-proc \
        bash "$0" --inside "$1" "$(realpath "$2")" "$(realpath "$3")" "${@:4}"
fi

host=$2 script=$3 out=$4
shared=("$(dirname "$script")" "${@:5}")
stage=/run/box

# Shared folders are set aside first, since they may lie under something that is about to be covered.
set_up_files() {
    local index folder
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -m 1777 /run/lock
    for index in "${!shared[@]}"; do
        mkdir -p "$stage/shared/$index"
        mount --rbind "${shared[index]}" "$stage/shared/$index"
    done
    mount --bind "$out" /mnt
    cd /
    for folder in etc var home opt srv; do
        mkdir -p "$stage/$folder/"{upper,work}
        mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$stage/$folder/upper,workdir=$stage/$folder/work" "/$folder"
    done
    mount -t tmpfs -o mode=1777 tmpfs /tmp
    for index in "${!shared[@]}"; do
        mkdir -p "${shared[index]}"
        mount --rbind "$stage/shared/$index" "${shared[index]}"
    done
}

set_up_network() {
    hostname "$host"
    ip link set lo up
    ip addr add 127.0.1.1/8 dev lo # getaddrinfo with AI_ADDRCONFIG wants an address other than 127.0.0.1
    rm -f /etc/hosts /etc/resolv.conf
    printf '127.0.0.1 localhost\n127.0.1.1 %s %s\n' "$host" "${host%%.*}" > /etc/hosts
    echo 'nameserver 127.0.0.1' > /etc/resolv.conf
}

# Not UTC, so that a log in local time shows itself.
set_up_clock() {
    ln -sf /usr/share/zoneinfo/America/Sao_Paulo /etc/localtime
    echo America/Sao_Paulo > /etc/timezone
}

# For the script: wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}" > /dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: ${*:2}" >&2
            return 1
        fi
        sleep 0.2
    done
}

# For the script, where tests/support/rig.py has given it a site: `guacs` then reaches that site's service.
start_service() {
    export GUACS_URL=http://127.0.0.1:8080/guacs
    guacs serve --site "$GUACS_SITE" --host 127.0.0.1 --port 8080 > /mnt/service.log 2>&1 &
    wait_until 120 grep -q "$GUACS_URL" /mnt/service.log
}

set_up_files
set_up_network
set_up_clock
if [ -n "${GUACS_PYTHON:-}" ]; then
    mkdir "$stage/bin"
    printf '#!/bin/sh\nexec "$GUACS_PYTHON" -m guacs "$@"\n' > "$stage/bin/guacs"
    chmod +x "$stage/bin/guacs"
    PATH=$stage/bin:$PATH
fi
export -f wait_until start_service
bash "$script"
