"""Publisher and service are killed at random moments while a log grows and rotates."""

import gzip
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.publishers.logs import append, end_of, jobcomp, start_publisher
from tests.support.site import wait_for

KILLS, SERVICE_KILLS = 50, 12


class Scheduler:
    """Writes its log in pieces that split lines, and rotates it in each way that logrotate can."""

    def __init__(self, log, chance):
        self.log, self.chance = log, chance
        self.jobs = self.rotations = 0

    def run(self, stop):
        while not stop.wait(self.chance.uniform(0, 0.05)):
            first, self.jobs = self.jobs + 1, self.jobs + self.chance.randint(1, 8)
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


@pytest.mark.slow
def test_the_history_equals_the_log_after_fifty_kills(site, tmp_path):
    chance = random.Random(5)
    (tmp_path / "logs").mkdir()
    scheduler = Scheduler(tmp_path / "logs" / "jobcomp.log", random.Random(6))
    output, client = tmp_path / "publisher.log", site.client()
    arguments = ("slurm", scheduler.log, "--follow", "--timezone", "UTC", "--state", tmp_path / "state")

    def started():
        starts = output.read_text().count("following") if output.exists() else 0
        process = start_publisher(*arguments, environment=site.environment("Publisher"), log=output)
        wait_for(lambda: output.read_text().count("following") > starts, what="the publisher to start")
        return process

    victims = ["service"] * SERVICE_KILLS + ["publisher"] * (KILLS - SERVICE_KILLS)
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

    stored = [(record.job_id, record.end_time) for record in client.records()]
    assert stored == [(str(job), end_of(job)) for job in range(1, scheduler.jobs + 1)]
    assert scheduler.rotations > 5
    assert not (tmp_path / "state" / "rejected.log").exists()
