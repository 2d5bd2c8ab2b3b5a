import os
import pty
import signal
import socket
import subprocess
import sys

import pytest

from guacs.protocol.correlation import Filters
from guacs.protocol.monitoring import Monitoring
from guacs.protocol.selection import Selection
from tests.support.cluster import correlated
from tests.support.needs import CHECKOUT
from tests.support.site import GUACS, guacs, wait_for


def run(environment, *arguments, **options):
    return subprocess.run([*GUACS, "run", *arguments], env=environment, capture_output=True, text=True, **options)


def record_named(site, name):
    [record] = site.client().records(Selection(name=name))
    return record


def test_a_command_keeps_its_input_output_files_and_exit_status(shared_site):
    reading, writing = os.pipe()
    script = f'cat; echo "$1" >&2; echo extra > /dev/fd/{writing}; yes | head -0; exit 7'
    command = ["--name", "plain", "--parameter", "mesh=a=b", "--", "sh", "-c", script, "sh", "--two <words>"]
    done = run(shared_site.environment(), *command, input="typed", pass_fds=[writing])
    assert (done.returncode, done.stdout, done.stderr, os.read(reading, 9)) == (
        7,
        "typed",
        "--two <words>\n",
        b"extra\n",
    )
    record = record_named(shared_site, "plain")
    assert (record.status, record.exit_code, record.end_reason) == ("failed", 7, "exit")
    [execution] = correlated(shared_site.client(), record.job_id).executions
    assert (execution.exit_code, execution.parameters) == (7, {"mesh": "a=b"})
    assert execution.arguments.endswith("sh '--two <words>'")


def test_progress_comes_from_the_whole_process_tree_and_a_signal_is_passed_on(shared_site, start):
    worker = "import time\nkept = b'x' * 80_000_000\nwhile time.process_time() < 0.5: pass\ntime.sleep(600)"
    script = 'trap \'kill $!; wait $!; trap - TERM; kill $$\' TERM; "$0" -c "$1" & wait'
    options = ["--name", "tree", "--interval", 0.2]
    running = start(*GUACS, "run", *options, "sh", "-c", script, sys.executable, worker, env=shared_site.environment())
    client = shared_site.client()

    def progress():
        return [job.record for job in client.running_jobs() if job.record.job_name == "tree"]

    wait_for(lambda: any((each.cpu_time or 0) >= 0.48 and each.resident_memory > 80e6 for each in progress()))
    running.terminate()
    assert running.wait(60) == -signal.SIGTERM
    record = record_named(shared_site, "tree")
    assert (record.status, record.end_reason, progress()) == ("failed", "signal", [])
    assert 0.48 <= record.cpu_time < 0.8


def test_a_command_has_the_terminal_and_gets_one_interrupt(shared_site):
    program = (
        "import os, signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})\n"
        "print('foreground', os.tcgetpgrp(0) == os.getpgrp(), flush=True)\n"
        "signal.sigwait({signal.SIGINT})\n"
        "print('again', signal.sigtimedwait({signal.SIGINT}, 1))"
    )
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", *GUACS, "run", sys.executable, "-c", program]
    process = subprocess.Popen(command, env=shared_site.environment(), stdin=theirs, stdout=theirs, stderr=theirs)
    with os.fdopen(ours, "r+b", buffering=0) as terminal, os.fdopen(theirs):
        assert terminal.readline() == b"foreground True\r\n"
        terminal.write(b"\x03")
        assert terminal.readline().endswith(b"again None\r\n")
        assert process.wait(60) == 0


def test_commands_that_cannot_run_end_as_in_a_shell(shared_site, tmp_path):
    (script := tmp_path / "no-first-line").write_text("exit 5\n")
    environment = shared_site.environment()
    assert [run(environment, name).returncode for name in ("no-such-program", script)] == [127, 126]
    script.chmod(0o755)
    assert run(environment, script).returncode == 5


@pytest.mark.parametrize("setting", [{"GUACS_URL": "not a url"}, {"GUACS_TOKEN": "wrong"}, "silent"])
def test_the_command_runs_whatever_is_wrong_with_the_service(shared_site, setting):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        setting = {"GUACS_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"} if setting == "silent" else setting
        done = run(shared_site.environment() | setting, "echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert done.stderr.startswith("guacs run: warning:") and done.stderr.count("\n") == 1


def test_what_was_reported_while_the_service_was_down_arrives_later(site):
    environment = site.environment()
    site.stop()
    assert "waits in" in run(environment, "--name", "early", "true").stderr
    assert "waits in" in guacs("allocation", "start", "--job", "held", "--user", "bob", env=environment).stderr
    site.start()
    run(environment, "--name", "late", "true")
    guacs("allocation", "end", "--job", "held", env=environment)
    assert {each.job_name or each.user_name for each in site.client().records()} == {"early", "late", "bob"}


def test_the_example_prolog_and_epilog_make_an_allocation_that_holds_executions(shared_site, tmp_path):
    token = shared_site.add_caller("dana", "--role", "Researcher", "--user", "dana")
    variables = {"SLURM_JOB_ID": "77", "SLURM_JOB_USER": "dana", "SLURM_JOB_NODELIST": "r[01-02]"}
    variables |= {"SLURM_JOB_CPUS_PER_NODE": "4(x2)", "SLURM_JOB_EXIT_CODE2": "3:0", "SLURM_CLUSTER_NAME": "lab"}
    environment = shared_site.environment() | variables
    (settings := tmp_path / "allocation.env").write_text(f"GUACS='{' '.join(GUACS)}'\nSTATE={tmp_path}\n")

    def hook(name):
        script = CHECKOUT / "examples" / "prolog" / name
        subprocess.run([script], env=environment | {"GUACS_SETTINGS": str(settings)}, check=True)

    hook("slurm-prolog")
    for program in ("true", "false"):
        assert run(environment | {"GUACS_TOKEN": token}, program).stderr == ""
    hook("slurm-epilog")
    hook("slurm-epilog")
    [allocation] = Monitoring(shared_site.client()).correlate(Filters(selection=Selection(user="dana")))
    record = allocation.record
    assert (record.job_id, record.exec_host, record.processors, record.exit_code) == ("77", "r01 r02", 8, 3)
    assert record.wall_time == (record.end_time - record.start_time).total_seconds()
    assert allocation.parameters == {"cluster": "lab"}
    assert {each.application: each.exit_code for each in allocation.executions} == {"true": 0, "false": 1}
    guacs("allocation", "remove", "--execution", allocation.executions[0].execution_id, env=environment)
    assert correlated(shared_site.client(), "77").executions == allocation.executions[1:]
    assert "guacs history delete" in guacs("allocation", "remove", env=environment, status=1).stderr


def test_a_wrong_start_can_be_removed(shared_site):
    environment, client = shared_site.environment(), shared_site.client()
    guacs("allocation", "start", "--job", "mistake", "--field", "queue=long", env=environment)
    assert correlated(client, "mistake").record.queue == "long"
    guacs("allocation", "remove", "--job", "mistake", env=environment)
    assert "mistake" not in [job.record.job_id for job in client.running_jobs()]
    assert "has no open job" in guacs("allocation", "remove", "--job", "mistake", env=environment, status=1).stderr
    assert "did you mean Queue" in guacs("allocation", "end", "--job", "1", "--field", "Queu=a", status=1).stderr
