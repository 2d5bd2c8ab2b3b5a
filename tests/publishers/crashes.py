"""Publisher and service are killed at random moments while a log grows and rotates."""

import gzip
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.publishers.logs import append, end_of, jobcomp, start_publisher
from tests.support.site import wait_for


class Outcome(NamedTuple):
    jobs: int
    rotations: int
    lost: int
    doubled: int
    missing_from_sums: int  # core-seconds


class Scheduler:
    """Writes its log in pieces that split lines, and rotates it in each way that logrotate can."""

    def __init__(self, log, chance):
        self.log, self.chance = log, chance
        self.jobs = self.rotations = 0

    def run(self, stop):
        while not stop.wait(self.chance.uniform(0, 0.05)):
            first, self.jobs = (
                self.jobs + 1,
                self.jobs + self.chance.randint(1, 8 if self.chance.random() < 0.99 else 600),
            )
            text = jobcomp(*range(first, self.jobs + 1), name=self.chance.choice(["plain", "two\nlines"]))
            cut = self.chance.randrange(len(text))
            append(self.log, text[:cut])
            time.sleep(self.chance.uniform(0, 0.01))
            append(self.log, text[cut:])
            if self.chance.random() < 0.03:
                self.rotate()

    def rotate(self):
        self.rotations += 1
        for number in range(self.rotations - 1, 1, -1):
            self.copy(f"{number}.gz").rename(self.copy(f"{number + 1}.gz"))
        if self.rotations > 1:
            self.copy("2.gz").write_bytes(gzip.compress(self.copy("1").read_bytes()))
            shutil.copystat(self.copy("1"), self.copy("2.gz"))
            self.copy("1").unlink()
        if self.chance.random() < 0.5:
            self.log.rename(self.copy("1"))
        else:
            shutil.copyfile(self.log, self.copy("1"))
            self.log.write_bytes(b"")

    def copy(self, suffix):
        return self.log.with_name(f"{self.log.name}.{suffix}")


def through_kills(site, folder, kills):
    """A quarter of them hit the service."""
    chance = random.Random(5)
    (folder / "logs").mkdir()
    scheduler = Scheduler(folder / "logs" / "jobcomp.log", random.Random(6))
    output, client = folder / "publisher.log", site.client()
    arguments = ("slurm", scheduler.log, "--follow", "--timezone", "UTC", "--state", folder / "state")

    def started():
        starts = output.read_text().count("following") if output.exists() else 0
        process = start_publisher(*arguments, environment=site.environment("Publisher"), log=output)
        wait_for(lambda: output.read_text().count("following") > starts, what="the publisher to start")
        return process

    victims = ["publisher" if number % 4 else "service" for number in range(kills)]
    chance.shuffle(victims)
    publisher, stop = started(), threading.Event()
    try:
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(scheduler.run, stop)
            try:
                for victim in victims:
                    time.sleep(chance.choice([0.05, 0.2, 0.9]) * chance.random())
                    if victim == "service":
                        site.kill()
                        site.start()
                    else:
                        assert publisher.poll() is None, output.read_text()
                        publisher.kill()
                        publisher.wait()
                        publisher = started()
            finally:
                stop.set()
            writing.result()
        wait_for(lambda: next(client.query("count(//g:JobHistory)")) >= scheduler.jobs, what="the last jobs")
    finally:
        publisher.kill()
        publisher.wait()

    assert not (folder / "state" / "rejected.log").exists()
    stored = [(record.job_id, record.end_time) for record in client.records()]
    written = {(str(job), end_of(job)) for job in range(1, scheduler.jobs + 1)}
    lost = len(written - set(stored))
    seconds = sum((end - end_of(0)).total_seconds() for _, end in written)
    summed = 3600 * client.summarize(measures=["CoreHours"]).groups[0].sums["CoreHours"].value
    doubled = len(stored) - (len(written) - lost)
    return Outcome(scheduler.jobs, scheduler.rotations, lost, doubled, round(seconds - float(summed)))
