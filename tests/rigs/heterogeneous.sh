# A heterogeneous job on two nodes of one host. Leaves in /mnt what the agent and each part call the parts, and the log.
set -eu
. "$(dirname "$0")/slurm-cluster.sh"

prepare_host
sed -i 's/^NodeName=node01 \(.*\)/NodeName=node01 Port=6901 \1\nNodeName=node02 Port=6902 \1/; s/Nodes=node01/Nodes=node0[1-2]/
    s|^SlurmdSpoolDir=.*|&/%n|; s|slurmd.pid|slurmd-%n.pid|' /etc/slurm/slurm.conf
mkdir /var/lib/slurm/slurmd/node0{1,2}
start_slurm
slurmd -N node02

# The Python that runs these tests may lie where only root can read, so root runs the job.
cat > /tmp/part.sh << END
"$GUACS_PYTHON" -c 'from publishers.agent.jobs.schedulers import own_job; print(own_job().id)' >> /mnt/own
env SLURM_JOB_ID=999 SLURM_JOB_ID_HET_GROUP_0= sh -c 'echo >> /tmp/ready; until [ -e /tmp/done ]; do sleep 0.2; done'
END
sbatch --output=/mnt/job.log << END
#!/bin/sh
#SBATCH --nodelist=node01
#SBATCH hetjob
#SBATCH --nodelist=node02
srun --het-group=0 sh /tmp/part.sh &
srun --het-group=1 sh /tmp/part.sh
wait
END

both_are_ready() {
    [ "$(wc -l < /tmp/ready)" = 2 ]
}
wait_until 60 both_are_ready
"$GUACS_PYTHON" > /mnt/measured << END
from datetime import UTC, datetime
from publishers.agent.meters.attribution import JobMeter
from publishers.agent.meters.ticks import Tick
print(*sorted({sample.job_id for sample in JobMeter("node01").read(Tick(datetime.now(UTC), 1))}))
END
touch /tmp/done
wait_until 120 queue_is_empty
cp /var/log/slurm/jobcomp.log /mnt
