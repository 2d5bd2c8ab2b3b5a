"""CSV as people really save it."""

from decimal import Decimal

import pytest

from guacs.protocol.errors import InvalidValue
from guacs.protocol.values import COUNT, TIME
from guacs.tabular.csv_table import TEXT, Layout, read_table
from guacs.tabular.record_csv import read_records
from tests.publishers.formats.reading import events, has, only, read, records, utc
from tests.support.site import guacs

CLEAN = (
    "JobId,JobName,EndTime,CpuTime,Memory,Status\n"
    "1,first,2026-03-10T13:00:05Z,7000.5,2000000,completed\n"
    "2,second,2026-03-25T01:30:00Z,65.753,,failed\n"
)


def dated(first, second):
    return CLEAN.replace("2026-03-10T13:00:05Z", f'"{first}"').replace("2026-03-25T01:30:00Z", f'"{second}"')


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("7000.5,2000000", '"7,000.5","2,000,000"'),
    "thousands by points": CLEAN.replace(",", ";").replace(".", ",").replace("7000", "7.000"),
    "thousands by spaces": CLEAN.replace("2000000", "2\u00a0000\u00a0000"),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare carriage returns": CLEAN.replace("\n", "\r"),
    "letter case": CLEAN.replace("JobId,JobName,EndTime", "JOBID,job_name,End Time").replace("failed", "Failed"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "titles": 'sep=,\nStatus,of "March\nJobs by JobId,,,,,\n' + CLEAN,
    "a repeated header": CLEAN + CLEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "words for no value": CLEAN.replace(",,", ",N/A,"),
    "no last newline": CLEAN.rstrip(),
    "a total": CLEAN + "Total,,,7066.253,2000000,\n",
    "subtotals": CLEAN.replace("\n2,", "\n,optics Total,,7000.5,,\n2,") + "Grand total:,2\n",
    "a row of units": CLEAN.replace("Status\n", "Status\n,,UTC,[s],bytes,\n-,-,-,-,-,-\n"),
    "units in the header": CLEAN.replace("EndTime,CpuTime", "EndTime (UTC),cpu_time_s"),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "a Markdown table": "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.splitlines())
    .replace("Status |\n", "Status |\n|---|---|:--|--:|--:|---|\n")
    .replace("first |", "first|")
    .replace("second |", "second|"),
    "a comment": CLEAN + "# checked in April\n",
    "full-width digits": CLEAN.replace("7000.5", "\uff17\uff10\uff10\uff10\uff0e\uff15"),
    "exponents": CLEAN.replace("2000000", "2.00E+06"),
    "days and a clock": CLEAN.replace("7000.5", "0 days 01:56:40.5"),
    "two files joined": CLEAN.partition("\n2,")[0]
    + "\n\ufeffStatus;JobId;JobName;CpuTime;EndTime\nfailed;2;second;65.753;2026-03-25T01:30:00Z\n",
    "no zone": dated("2026-03-10 13:00:05", "2026-03-25 01:30"),
    "offsets": dated("2026-03-10T10:00:05-03:00", "2026-03-25 02:30:00.000 +0100"),
    "year first": dated("2026/03/10 13:00:05", "2026/3/25 1:30"),
    "day first": dated("10/03/2026 13:00:05", "25/03/2026 01:30"),
    "month first": dated("3/10/26 1:00:05 PM", "3/25/26 1:30 AM"),
    "dots": dated("10.03.2026 13:00:05", "25.03.2026 01:30"),
    "month names": dated("Tue, 10 Mar 2026 13:00:05 GMT", "March 25th, 2026 at 1:30 am"),
    "since 1970": dated("1773147605", "20260325T013000Z"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_another_spelling_gives_the_same_records(text, tmp_path):
    expected = records("csv", CLEAN)
    has(expected[0], end_time=utc("2026-03-10T13:00:05"), cpu_time=7000.5, memory=2_000_000)
    assert records("csv", text) == expected
    (tmp_path / "jobs.csv").write_text(text, newline="")
    assert {record._replace(source="csv") for record in read_records(tmp_path / "jobs.csv")} == set(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (dated("10/03/2026 13:00", "11/03/2026 13:00"), ':2: EndTime "10/03/2026 13:00" is ambiguous: the day or'),
        (dated("46091.5", "46106.1"), "a spreadsheet's count of days"),
        (dated("2026-02-30 13:00", "2026-03-25 13:00"), ':2: EndTime "2026-02-30 13:00" is not a time'),
        (dated("2026-03-10 13:00 EST", "2026-03-25 13:00"), "is not a time"),
        ('JobId,EndTime,CpuTime\n1,2026-03-10,"7,000"\n', 'CpuTime "7,000" is ambiguous'),
        ("JobId;EndTime;WallTime\n1;2026-03-10;3.600\n", 'WallTime "3.600" is ambiguous'),
        ("JobId,EndTime,Memory\n1,2026-03-10,1.000\n", 'Memory "1.000" is ambiguous'),
        (CLEAN.replace("first", "a,b"), ":2: the row has 7 cells, where the header has 6"),
        (CLEAN.replace("5,2000000,completed", ""), ":2: the row has 4 cells"),
        (CLEAN.replace("JobName", "jobid"), "has two JobId columns"),
        (CLEAN.replace("EndTime", "Ended"), "has no EndTime column"),
        (CLEAN.replace("first", '"first'), ":2: "),
        ("".join(sorted(CLEAN.splitlines(keepends=True))), ":1: this row stands above the header"),
        (CLEAN.replace("Status\n", "Status\n,,,ticks,,\n"), '"ticks" is not a known unit of CpuTime'),
        (CLEAN.replace("Status\n", "Status\n,,CET,,,\n"), '"CET" is not a known unit of EndTime'),
        ("JobId,StartTime,WallTime\n1,2026-03-10,9e11\n", "give an end after the year"),
    ],
)
def test_what_is_ambiguous_or_wrong_gets_a_message_that_names_the_cause(text, cause, tmp_path):
    reading = read("csv", text)
    assert not reading.is_clean and cause in reading.said
    (tmp_path / "jobs.csv").write_text(text)
    with pytest.raises(InvalidValue) as refusal:
        list(read_records(tmp_path / "jobs.csv", required=("JobId", "EndTime")))
    assert cause in str(refusal.value)


def test_options_settle_what_the_file_cannot():
    text = "JobId;EndTime;Charge;Status\n1;10/03/2026 10:00;1,250;completed\n"
    record = only("csv", text, zone="America/Sao_Paulo", dates="day-first", decimal="comma", times="local")
    has(record, end_time=utc("2026-03-10T13:00"), charge=Decimal("1.25"))


def test_times_with_no_zone_are_utc_and_a_user_in_another_zone_is_told():
    reading = read("csv", SAME["no zone"], zone="America/Sao_Paulo")
    assert reading.records == records("csv", CLEAN) and "times=local" in reading.said


def test_a_misspelt_column_gets_a_warning():
    assert "did you mean CpuTime?" in read("csv", CLEAN.replace("CpuTime", "CpuTimes")).said


def test_a_row_with_only_a_start_is_a_start():
    (event,) = events("csv", "JobId,StartTime,EndTime,Status\n1,2026-03-10T12:00:00Z,,\n")
    assert event.topic == "JobStarted"


def test_a_table_with_other_columns_is_read_as_leniently(tmp_path):
    (tmp_path / "plan.csv").write_text('\ufeffPlan\n\nHOST;from;Cores\n"n\n1";25.03.2026 09:00;8\nn2;;x\n')
    first, second = read_table(tmp_path / "plan.csv", Layout({"Host": TEXT, "From": TIME, "Cores": COUNT}, ["Host"]))
    assert (first.text("Host"), first.time("From"), first.value("Cores", COUNT)) == ("n\n1", utc("2026-03-25T09:00"), 8)
    with pytest.raises(InvalidValue, match=r'plan\.csv:6: Cores "x" is not a whole number'):
        second.value("Cores", COUNT)


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-16"])
def test_another_encoding_is_refused_wherever_its_first_accent_is(encoding, tmp_path):
    rows = "".join(f"{number},job,2026-03-10T13:00:05Z,1,1,completed\n" for number in range(3, 4000))
    (path := tmp_path / "jobs.csv").write_bytes(f"{CLEAN}{rows}0,F\u00edsica,2026-03-10,1,1,failed".encode(encoding))
    reading = read("csv", path)
    assert not reading.is_clean and f"line {1 if encoding == 'utf-16' else 4001} is not UTF-8" in reading.said
    assert "0" not in [record.job_id for record in reading.records]
    with pytest.raises(InvalidValue, match="is not UTF-8"):
        list(read_records(path))


def test_a_replacement_character_that_an_export_holds_is_text():
    assert records("csv", CLEAN.replace("first", "f\ufffdrst"))[0].job_name == "f\ufffdrst"


def test_only_a_total_counts_as_ignored():
    for name, ignored in (("titles", 0), ("empty rows", 0), ("a repeated header", 0), ("a total", 1)):
        assert f" {ignored} ignored, 0 rejected" in guacs("convert", "csv", "-", input=SAME[name]).stderr


def test_a_job_called_total_is_a_job():
    assert only("csv", "JobId,JobName,EndTime,Status\nTotal,,2026-03-10,failed\n").job_id == "Total"


@pytest.mark.parametrize(
    "table",
    [
        "JobId,EndTime,WallTime (h),Memory [GB],energy_kwh\n1,2026-03-10,1.5,0.5,2\n",
        "JobId,EndTime,WallTime,Memory,Energy\n,,min,MiB,(Wh)\n1,2026-03-10,90,512,2000\n",
        "JobId,EndTime,WallTime (h),Memory,Energy\n1,2026-03-10,01:30:00,512M,7200 kJ\n",
    ],
)
def test_units_count_in_the_header_below_it_and_in_a_cell(table):
    has(only("csv", table), wall_time=5400, memory=1 << 29, energy=7_200_000)


def test_a_name_is_the_same_however_its_accents_and_spaces_were_composed():
    table = "JobId,EndTime,ProjectName\n1,2026-03-10,F\u00edsica B\n2,2026-03-10,Fi\u0301sica\u00a0B\u200b\n"
    assert {record.project_name for record in records("csv", table)} == {"F\u00edsica B"}


@pytest.mark.parametrize(("processors", "is_warned"), [("4.0", True), ("4", False)])
def test_an_id_that_may_have_gained_a_decimal_point_gets_a_warning(tmp_path, processors, is_warned):
    (tmp_path / "jobs.csv").write_text(f"JobId,EndTime,Processors\n41.0,2026-03-10T13:00:05Z,{processors}\n")
    assert ("job 41.0 is not 41" in guacs("convert", "csv", tmp_path / "jobs.csv").stderr) == is_warned
