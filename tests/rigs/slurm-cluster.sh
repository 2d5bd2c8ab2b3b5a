# A Slurm cluster of one node, node01, with 8 CPUs and 8000 MB. Source this inside box.sh, then call start_slurm.
#
#   start_slurm [LINE...]      each LINE is added to slurm.conf
#   start_accounting           before start_slurm, to have slurmdbd and so sacct
#   as USER COMMAND...         the users are alice and joao (account kinetics) and bob (physics)
#
# The partitions are batch and short. The logs are in /var/log/slurm: jobcomp.log and slurmctld.log.

as() {
    runuser -u "$1" -- env -C "/home/$1" HOME="/home/$1" "${@:2}"
}

prepare_host() {
    [ ! -d /run/munge ] || return 0
    local user
    for user in alice bob joao; do useradd --create-home --shell /bin/bash "$user"; done
    rm -rf /var/log/slurm /var/lib/slurm /etc/munge/munge.key
    install -d -o slurm -g slurm /var/log/slurm /var/lib/slurm/slurmctld /run/slurm
    install -d /var/lib/slurm/slurmd
    install -d -o munge -g munge /run/munge
    runuser -u munge -- mungekey --create
    runuser -u munge -- munged
    write_slurm_conf
}

write_slurm_conf() {
    cat > /etc/slurm/slurm.conf << END
ClusterName=example
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=/var/log/slurm/jobcomp.log
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1

# The box has no control groups, and fewer CPUs than the node claims.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides

MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=2
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=2

NodeName=node01 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=8000
PartitionName=batch Nodes=node01 Default=YES MaxTime=INFINITE State=UP
PartitionName=short Nodes=node01 MaxTime=10 State=UP
END
}

start_database() {
    install -d -o mysql -g mysql /run/mysqld /run/mysqld/data
    local options=(--no-defaults --user=mysql --datadir=/run/mysqld/data --innodb-log-file-size=8M)
    mariadb-install-db "${options[@]}" --skip-test-db &> /var/log/mariadb-install.log
    mariadbd "${options[@]}" --bind-address=127.0.0.1 --socket=/run/mysqld/mysqld.sock \
        --character-set-server=utf8mb4 2> /var/log/mariadb.log &
    wait_until 120 mariadb -e 'select 1'
    mariadb -e "create database slurm_acct_db;
        create user slurm@localhost identified by 'throwaway';
        grant all on slurm_acct_db.* to slurm@localhost"
}

start_slurmdbd() {
    slurmdbd
    wait_until 120 sacctmgr --noheader list cluster
}

start_accounting() {
    prepare_host
    start_database
    install -o slurm -g slurm -m 600 /dev/stdin /etc/slurm/slurmdbd.conf << END
DbdHost=localhost
SlurmUser=slurm
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=slurm
StoragePass=throwaway
LogFile=/var/log/slurm/slurmdbd.log
PidFile=/run/slurm/slurmdbd.pid
END
    printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=localhost \
        >> /etc/slurm/slurm.conf
    start_slurmdbd
    {
        sacctmgr --immediate add cluster example
        sacctmgr --immediate add account kinetics,physics
        sacctmgr --immediate add user alice,joao account=kinetics
        sacctmgr --immediate add user bob account=physics
    } > /dev/null
}

node_is_idle() {
    sinfo --noheader --format=%t | grep -qx idle
}

start_slurm() {
    prepare_host
    printf '%s\n' "$@" >> /etc/slurm/slurm.conf
    slurmctld
    slurmd -N node01
    wait_until 120 node_is_idle
}

# job_is JOB STATE
job_is() {
    [ "$(squeue --noheader --states=all --jobs="$1" --format=%T)" = "$2" ]
}

queue_is_empty() {
    local jobs
    jobs=$(squeue --noheader) && [ -z "$jobs" ]
}
