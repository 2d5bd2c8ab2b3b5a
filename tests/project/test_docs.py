"""The manual, followed as it is written."""

import csv
import gzip
import importlib
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from guacs.cli import main
from guacs.protocol.record import FIELDS
from tests.support.api import Api
from tests.support.needs import CHECKOUT, programs, shared
from tests.support.postgresql import free_port
from tests.support.records import ended

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shell(script, folder):
    """Runs beside the examples, and stops what the script left in the background."""
    (folder / "examples").symlink_to(CHECKOUT / "examples")
    environment = {**os.environ, "TZ": "UTC", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = f"trap 'kill $(jobs -p) 2> /dev/null || true; wait' EXIT\n{script}"
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_deployment_guide_gives_two_sites_that_read_each_other_over_tls(tmp_path):
    programs("bash", "openssl")
    _, *steps = blocks(DOCS / "deployment.md", "sh")
    here = f"A=localhost B=localhost PORT_A={free_port()} PORT_B={free_port()}\n"
    seen_by_b, header, *sites = shell(here + "".join(steps), tmp_path).splitlines()
    assert '"Status": "aborted"' in seen_by_b.replace('":"', '": "')
    assert "UserName" not in seen_by_b
    assert header.split(",")[1] == "Jobs"
    assert dict(line.split(",")[:2] for line in sites) == {"University A": "15", "Company B": "20"}


def test_the_readme_takes_a_newcomer_from_a_log_to_a_partners_view(tmp_path):
    programs("bash")
    port = free_port()
    steps = blocks(PAGES[0], "sh")[2].replace("mysite &", f"mysite --port {port} &")
    output = shell(f"export GUACS_URL=http://127.0.0.1:{port}/guacs\n{steps}", tmp_path)
    assert output.count(" failed") == 5
    assert "UserName" not in output
    assert re.search(r"2026-12-25 +15 +9 +5 +1 ", output)


@pytest.mark.slow
def test_the_guide_leads_from_a_slurm_listing_to_a_years_report(tmp_path):
    programs("bash")
    port, listing = free_port(), CHECKOUT / "tests/publishers/formats/captures/slurm/sacct-parsable2.txt"
    steps = "".join(blocks(DOCS / "guide.md", "sh")).replace("guacs serve", f"guacs serve --port {port}")
    # A reader takes longer to type than the service to start.
    steps = steps.replace(
        "guacs statement", "for _ in {1..99}; do guacs query --limit 1 && break; done; guacs statement"
    )
    output = shell(f"export GUACS_URL=http://127.0.0.1:{port}/guacs\nsacct() {{ cat '{listing}'; }}\n{steps}", tmp_path)
    assert re.search(r"Total +17 +8 +6 +3 +0.037778 ", output)
    assert re.search(r"2026-Q4 +3 +2\n", output)
    assert re.search(r"Science/Physics +6 +0.026667\n", output)
    assert "kinetics" in (tmp_path / "december.html").read_text()
    amounts = re.findall(r"(\w+) +usage +2026-12 .* (\S+)\n", output)
    assert amounts == [("alice", "0.01"), ("joao", "0.02"), ("bob", "0.08")]  # those core-hours at 3.00


def test_the_python_example_runs(site):
    [example] = blocks(DOCS / "python.md", "python")
    done = subprocess.run([sys.executable, "-c", example], env=site.environment(), capture_output=True, text=True)
    assert done.stdout.splitlines() == ["failed: 42", "42 failed", "alice 4.0"], done.stderr


def test_the_examples_of_the_http_api_run(site, tmp_path):
    programs("bash", "curl", "jq")
    api, page = Api(site), DOCS / "api.md"
    api.publish([ended(number, status="failed", project_name=f"p{number % 4}") for number in range(1003)])
    variables = {"GUACS_API": api.url, "GUACS_TOKEN": site.token()}
    script = "".join([*(f"{name}={value}\n" for name, value in variables.items()), *blocks(page, "sh")])
    *lines, receipt = shell(script, tmp_path).splitlines()
    assert lines[:3] == ["p0\t1004", "p1\t1004", "p2\t1004"]
    assert sorted(map(int, lines[3:])) == list(range(1003))
    assert f"`{receipt}`" in page.read_text()
    [example] = blocks(page, "python")
    done = subprocess.run([sys.executable, "-c", example], env=os.environ | variables, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["None None", "short 0:30:00"], done.stderr


def test_every_public_name_exists():
    rows = re.findall(r"^\| `([\w.]+)` \| (.*) \|$", (DOCS / "python.md").read_text(), re.MULTILINE)
    assert len(rows) > 10
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) <= set(dir(importlib.import_module(module)))


def test_every_command_and_field_is_documented():
    commands, record = (DOCS / "commands.md").read_text(), (DOCS / "record.md").read_text()
    assert [name for name in main.list_commands(None) if f"`{name}" not in commands] == []
    assert [field.name for field in FIELDS if not re.search(rf"[|,] {field.name}[ ,]", record)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_path_that_a_page_names_exists(page):
    folders = r"authz|benchmarks|examples|guacs|mgmt_app|publishers|schemas|tests|\.ci"
    paths = re.findall(rf"`((?:{folders})/[\w./-]*)`", page.read_text())
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []


@pytest.mark.slow
def test_the_banks_guide_bills_a_month_of_a_real_log(tmp_path):
    programs("bash")
    log, port = shared("traces/KTH-SP2-1996-2.1-cln.swf.gz"), free_port()
    (tmp_path / log.name).symlink_to(log)
    [steps] = [each for each in blocks(DOCS / "bank.md", "sh") if log.name in each]
    shell(
        f"export GUACS_URL=http://127.0.0.1:{port}/guacs\n" + steps.replace("serve &", f"serve --port {port} &"),
        tmp_path,
    )

    # From the log's own columns, in seconds since its start
    since, until = (
        datetime(1996, month, 1, tzinfo=ZoneInfo("Europe/Stockholm")).timestamp() - 843480031 for month in (10, 11)
    )
    core_hours = 0
    for line in gzip.decompress(log.read_bytes()).decode().splitlines():
        if line.strip() and not line.startswith(";"):
            job, submit, wait, length, cores = map(int, line.split()[:5])
            if job != 17 and cores > 0:
                core_hours += cores * max(0, min(submit + wait + length, until) - max(submit + wait, since)) / 3600
    lines = list(csv.DictReader((tmp_path / "1996-10.csv").read_text().splitlines()))
    assert sum(float(line["CoreHours"]) for line in lines) == pytest.approx(core_hours, abs=0.001)
    assert sum(float(line["Amount"]) for line in lines) == pytest.approx(0.35 * core_hours, abs=0.01 * len(lines))
    assert "A node failed" in (tmp_path / "1996-10-project-14.html").read_text()
