"""The process that fuzzes one target. It goes on after a finding, and keeps the shortest input for each cause."""

import hashlib
import re
import shutil
import signal
import sys
import traceback
from pathlib import Path
from random import Random

import atheris

from tests.fuzz.target import opened

_OURS = ["authz", "guacs", "publishers"]
_LONG_INPUT, _MAX_INPUT = 1 << 12, 1 << 16
_HANG_CPU_SECONDS = 3
_HANG_SECONDS = 60  # libFuzzer's own limit, for code that a signal cannot interrupt


class Hang(BaseException):
    """Not an Exception, which the code under test might take for bad input."""


def main(name, seconds, folder):
    sys.addaudithook(_refuse_the_network)
    signal.signal(signal.SIGPROF, _interrupt)
    scratch = folder / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)  # libFuzzer ends the process with no clean-up
    scratch.mkdir()
    with atheris.instrument_imports(include=_OURS), opened(name, scratch) as target:
        for seed in target.seeds:
            (folder / "corpus" / _digest(seed)).write_bytes(seed)
        target.run(target.seeds[0])  # late imports are slow to instrument, and would pass for a hang

        def attempt(data):
            signal.setitimer(signal.ITIMER_PROF, _HANG_CPU_SECONDS)
            try:
                target.run(data)
            except (Exception, Hang) as error:
                _keep(data, error, folder / "findings")
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)

        def mutate(data, longest, seed):
            random = Random(seed)
            if random.random() < 0.15:
                return atheris.Mutate(data, longest)
            if len(data) > _LONG_INPUT and random.random() < 0.9:  # long inputs breed, and slow the whole run
                data = random.choice(target.seeds)
            return target.mutator.mutated(data, random)[:longest]

        flags = {"max_total_time": seconds, "timeout": _HANG_SECONDS, "max_len": _MAX_INPUT, "len_control": 0}
        flags |= {"artifact_prefix": f"{folder / 'findings'}/", "print_final_stats": 1}
        arguments = [name, *(f"-{flag}={value}" for flag, value in flags.items()), str(folder / "corpus")]
        atheris.Setup(arguments, attempt, custom_mutator=mutate)
        atheris.Fuzz()


def _keep(data, error, findings):
    signal.setitimer(signal.ITIMER_PROF, 0)
    frames = traceback.extract_tb(error.__traceback__)
    last = ([frame for frame in frames if re.search(f"/({'|'.join(_OURS)})/", frame.filename)] or frames)[-1]
    cause = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
    file = findings / _digest(cause.encode())
    if not file.exists() or len(data) < file.stat().st_size:
        file.write_bytes(data)
        note = f"{cause}: {ascii(str(error))[:160]}\n\n{''.join(traceback.format_exception(error))}"
        file.with_suffix(".txt").write_text(note, errors="replace")


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:12]


def _interrupt(*_):
    raise Hang(f"over {_HANG_CPU_SECONDS} s of CPU")


def _refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise AssertionError(f"a parser reached for the network: {event}{arguments}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
