#!/bin/bash
# Real GRAM5 with the fork scheduler, and a publisher that follows its logs into a real service. Run by box.sh.
set -euo pipefail

host=$(hostname)
organisation="/C=BR/O=Example Grid"
security=/etc/grid-security
logs=(/var/log/globus-gatekeeper.log /var/log/globus /var/lib/globus)
declare -A subject=(
    [alice]="$organisation/OU=University A/CN=Alice Souza"
    [joao]="$organisation/OU=University A/CN=João Conceição"
)

as() { runuser -u "$1" -- env -C "/home/$1" HOME="/home/$1" LOGNAME="$1" "${@:2}"; }

make_authority() {
    local name="$organisation/CN=Example Test CA" hash
    mkdir -p /srv/ca $security/certificates
    cd /srv/ca
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout ca.key -out ca.pem -subj "$name" 2> /dev/null
    hash=$(openssl x509 -in ca.pem -noout -hash)
    cp ca.pem "$security/certificates/$hash.0"
    cat > "$security/certificates/$hash.signing_policy" <<END
access_id_CA X509 '$name'
pos_rights globus CA:sign
cond_subjects globus '"$organisation/*"'
END
}

# make_certificate SUBJECT KEY CERTIFICATE [EXTENSION]
make_certificate() {
    printf '%s\n' basicConstraints=CA:FALSE keyUsage=digitalSignature,keyEncipherment "${4:-}" > extensions
    openssl req -utf8 -new -newkey rsa:2048 -nodes -keyout "$2" -subj "$1" 2> /dev/null |
        openssl x509 -req -CA ca.pem -CAkey ca.key -CAcreateserial -days 2 -extfile extensions -out "$3" 2> /dev/null
    chmod 400 "$2"
    chmod 644 "$3"
}

add_user() {
    local keys=/home/$1/.globus
    useradd -m -s /bin/bash "$1"
    mkdir "$keys"
    make_certificate "${subject[$1]}" "$keys/userkey.pem" "$keys/usercert.pem"
    chown -R "$1:" "$keys"
    as "$1" grid-proxy-init -q
    echo "\"$(as "$1" grid-proxy-info -identity)\" $1" >> $security/grid-mapfile
}

start_gram() {
    local events=/var/lib/globus/globus-seg-fork
    ln -sf available/jobmanager-fork-seg /etc/grid-services/jobmanager-fork
    install -m 622 /dev/null /var/log/globus/globus-fork.log
    mkdir -p $events
    touch "$events/$(date -u +%Y%m%d)" # without it, the first job manager waits 30 s before it looks again
    globus-scheduler-event-generator -s fork -p /run/seg.pid -d $events -b
    globus-gatekeeper -pidfile /run/gatekeeper.pid -p 2119 -l /var/log/globus-gatekeeper.log > /dev/null
    wait_until 30 grep -q 'GRAM contact' /var/log/globus-gatekeeper.log
}

start_publisher() {
    guacs publish globus "${logs[@]}" --follow --state /mnt/state --status-interval 1 2>> /mnt/publisher.log &
    publisher=$!
}

stop_publisher() {
    kill -TERM $publisher
    wait $publisher
}

# submit USER RSL prints the job's contact. Nothing is checked here: a job that cannot start fails its submission.
submit() { as "$1" timeout 60 globusrun -F -r "$host/jobmanager-fork" "$2" 2>&1 | grep -om1 'https://[^ ]*' || true; }

count_of() { sqlite3 -readonly "$GUACS_SITE"/*.db "SELECT count(*) FROM $1"; }
history_holds() { [ "$(count_of history)" = "$1" ]; }
one_run_has_a_status() { [ "$(count_of 'open_runs WHERE progress IS NOT NULL')" = 1 ]; }

make_authority
make_certificate "$organisation/CN=$host" $security/hostkey.pem $security/hostcert.pem "subjectAltName=DNS:$host"
add_user alice
add_user joao
start_service
start_publisher # before any log exists
start_gram

long=$(submit joao '&(executable=/bin/sleep)(arguments=300)(project=cancelled)')
submit alice '&(executable=/bin/sleep)(arguments=2)(count=2)(project=pair)(queue=short)'
submit alice '&(executable=/bin/sh)(arguments=-c "sleep 1; exit 3")(project=exit-3)'
submit alice '&(executable=/usr/local/bin/no-such-program)(project=missing)'
wait_until 90 history_holds 3
wait_until 30 one_run_has_a_status

# In mid-job: the publisher stops, the logs rotate as Debian rotates them, and the job ends.
stop_publisher
for log in /var/log/globus-gatekeeper.log /var/log/globus/gram_*.log; do
    gzip < "$log" > "$log.1.gz"
    truncate -s 0 "$log"
done
as joao globusrun -k "$long"
wait_until 60 sh -c 'ls /var/lib/globus/gram-audit/*-joao-*'
start_publisher
wait_until 60 history_holds 4
guacs convert globus /var/log /var/lib/globus --to json > /mnt/read-at-once.json

# The hourly job moves the audit files into a table, which must add nothing.
globus-gram-audit
submit alice '&(executable=/bin/true)(project=last)'
wait_until 60 history_holds 5
stop_publisher
guacs convert globus /var --to json > /mnt/read-with-table.json
