"""Small logs that are easy to misread, each with its right answer.

A `faults/*/cases.tsv` has a file, its format, options for `guacs convert`, the answer, and the rule behind it. The
answer is the records (only the fields that matter; null is absent), the sum of WallTime x Processors, or a word of the
refusal. The inputs are made up from the schedulers' manuals and source.
"""

import csv
import json
import shlex
from itertools import permutations
from pathlib import Path

import pytest

from tests.support.site import guacs


def cases():
    for table in sorted((Path(__file__).parent / "faults").glob("*/cases.tsv")):
        with table.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                command = ["convert", row["format"], table.parent / row["file"], *shlex.split(row["options"])]
                yield pytest.param(command, json.loads(row["want"]), id=f"{table.parent.name}/{row['file']}")


def cut_to(wanted, records):
    return [{field: record.get(field) for field in want} for want, record in zip(wanted, records, strict=True)]


@pytest.mark.parametrize(("command", "want"), list(cases()))
def test_a_log_gives_its_right_answer(command, want):
    if "refused" in want:
        assert want["refused"] in guacs(*command, status=1).stderr.replace(str(command[2]), "")
        return
    records = [json.loads(line) for line in guacs(*command, "--to", "json").stdout.splitlines()]
    if "core_seconds" in want:
        assert sum(each.get("WallTime", 0) * each.get("Processors", 0) for each in records) == want["core_seconds"]
        return
    assert len(records) == len(want)
    in_any_order = (cut_to(want, order) for order in permutations(records))
    assert want in in_any_order, cut_to(want, records)
