"""Tables, CSV, JSON lines and Usage Records on standard output."""

import csv
import io
import json
import random
import sys
from decimal import Decimal

import pytest
from lxml import etree

from guacs.protocol.record import FIELDS, Record
from guacs.tabular.output import write_records, write_rows
from guacs.tabular.record_csv import read_records
from tests.publishers.formats.reading import CAPTURE_ZONE, CAPTURES, has, only, records
from tests.support.needs import shared
from tests.support.records import COMPLETE, at

FORMULAS = ["=1+1", "+1", "-rf", "@SUM(A1)", "\t=1", " =1", "'=1"]
ODD_TEXT = [*FORMULAS, "''-x", "'quoted", 'a,"b";c', "a\nb\r\n\nc\r", " padded ", "<&>", "ação 計算", "N/A", "1,000"]


def odd_records():
    chance = random.Random(5)
    for number in range(200):
        record = COMPLETE._replace(job_name=chance.choice(ODD_TEXT), command=chance.choice(ODD_TEXT))
        changes = {
            "cpu_time": chance.choice([0.0, 65.753, 1.0, 123456.001]),
            "disk": chance.choice([0, 1000, 2**63 - 1]),
            "processors": chance.choice([0, 1]),
            "charge": chance.choice([Decimal("-1.5"), Decimal("999999999999.999999"), Decimal(0), Decimal("1.234")]),
            "exit_code": chance.choice([-11, 0, 3]),
            "exec_host": chance.choice(["a node_1", "n1.example.org n2"]),
            "from_host": chance.choice(["x", "login"]),
            "user_name": chance.choice(["-", "alice"]),
            "source": chance.choice(["my cluster", "cluster"]),
        }
        changes |= {field.attribute: None for field in FIELDS if chance.random() < 0.3 and field.name != "Source"}
        status = chance.choice(["completed", "failed", "aborted"])
        yield record._replace(**changes)._replace(job_id=str(number), end_time=at(60 + number), status=status)


@pytest.fixture
def written(capsys):
    def write(rows, to):
        write_records(rows, to)
        return capsys.readouterr().out

    return write


@pytest.fixture
def terminal(monkeypatch, capsys):
    def resize(columns):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(columns))

    return resize


@pytest.mark.parametrize("to", ["csv", "ur"])
def test_an_export_reads_back_unchanged(written, to):
    assert records(to, written(odd_records(), to)) == list(odd_records())


def test_csv_reads_back_unchanged_without_the_runner(written, tmp_path):
    (tmp_path / "jobs.csv").write_text(written(odd_records(), "csv"), newline="")
    assert list(read_records(tmp_path / "jobs.csv")) == list(odd_records())


@pytest.mark.parametrize("text", FORMULAS)
def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(written, text):
    (row,) = csv.DictReader(io.StringIO(written([Record(job_name=text, exit_code=-11)], "csv")))
    assert (row["JobName"], row["ExitCode"]) == (f"'{text}", "-11")


def test_usage_records_validate_against_the_official_schema(written):
    folder = shared("standards/ur/schema")
    official = (folder / "urf-1.0.xsd").read_bytes().replace(b"http://www.w3.org/TR/xmldsig-core/", b"")
    schema = etree.XMLSchema(etree.fromstring(official, base_url=str(folder / "urf-1.0.xsd")))
    captured = records("sacct", CAPTURES / "slurm/sacct-parsable2.txt", zone=CAPTURE_ZONE)
    cut_down_by_policy = Record(job_id="1", job_name="\x01", end_time=at(0))
    for batch in ([*odd_records(), *captured, cut_down_by_policy], []):
        schema.assertValid(etree.fromstring(written(batch, "ur").encode()))
    assert not schema.validate(etree.fromstring(written(captured, "ur").replace("Status", "State").encode()))


def test_a_usage_record_of_another_tool_is_read_by_its_units_and_types():
    document = """<UsageRecord xmlns="http://eu-emi.eu/namespaces/2012/11/computerecord" xmlns:u="urn:u">
        <RecordIdentity u:recordId="r1"/><UserIdentity><Group>atlas</Group></UserIdentity><Status>137</Status>
        <Charge>1.23456789</Charge><StartTime>2026-03-10T09:00:00-03:00</StartTime><WallDuration>PT1H</WallDuration>
        <CpuDuration u:usageType="user">PT1M</CpuDuration><CpuDuration u:usageType="system">PT2S</CpuDuration>
        <Memory u:type="Physical" u:storageUnit="KB">2</Memory><Memory>9</Memory><Network u:storageUnit="Kb">8</Network>
    </UsageRecord>"""
    record = only("ur", document)
    has(record, job_id="r1", project_name="atlas", status="failed", exit_code=137, charge=Decimal("1.234568"))
    has(record, end_time=at(60), cpu_time=62, resident_memory=2048, memory=None, network=1024)


def test_json_lines_leave_out_the_unknown_and_keep_a_charge_exact(written):
    charge = Decimal("999999999999.999999")
    line = written([Record(job_id="1", job_name="a\nb", end_time=at(0), wall_time=60.0, charge=charge)], "json")
    expected = {"JobId": "1", "JobName": "a\nb", "EndTime": "2026-03-10T12:00:00Z", "WallTime": 60, "Charge": charge}
    assert json.loads(line, parse_float=Decimal) == expected and line.count("\n") == 1


def test_a_piped_table_has_only_fields_with_values_and_cuts_nothing(written):
    header, first, second = written([Record(job_id="1", job_name="x" * 500), Record(gpus=2)], "table").splitlines()
    assert [line.split() for line in (header, first, second)] == [
        ["JobId", "JobName", "Gpus"],
        ["1", "x" * 500, "-"],
        ["-", "-", "2"],
    ]


@pytest.mark.parametrize(("to", "name"), [("csv", "ação".encode()), ("table", rb"a\xe7\xe3o")])
def test_an_ascii_locale_loses_no_name(monkeypatch, to, name):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    write_records([Record(job_name="ação")], to)
    assert name in sys.stdout.buffer.getvalue()


def test_a_table_cannot_drive_the_terminal(written):
    assert written([Record(job_name="\x1b[2J\n\x9b\u202e")], "table").splitlines()[1:] == [r"\x1b[2J\n\x9b\u202e"]


def test_a_terminal_gets_the_fields_that_fit_and_is_told_of_the_rest(terminal, capsys):
    terminal(80)
    write_records([COMPLETE, COMPLETE], "table")
    out, err = capsys.readouterr()
    header, *rows = out.splitlines()
    assert "JobId" in header and "Status" in header and max(map(len, rows)) <= 80 and "--to csv" in err


def test_a_terminal_gets_a_lone_record_whole(terminal, written):
    terminal(40)
    lines = written([COMPLETE], "table").splitlines()
    assert len(lines) == len(FIELDS) and "Memory           2.0 GiB" in lines


@pytest.mark.parametrize(
    ("to", "text"),
    [
        ("csv", "User,Charge\n'=a,0.1\n,1200\n"),
        ("json", '{"User": "=a", "Charge": 0.1}\n{"Charge": 1200}\n'),
        ("table", "User  Charge\n=a       0.1\n-       1200\n"),
    ],
)
def test_any_other_table_is_written_alike(capsys, to, text):
    write_rows(["User", "Charge"], iter([("=a", Decimal("0.100")), (None, Decimal("1.2E+3"))]), to)
    assert capsys.readouterr().out == text
