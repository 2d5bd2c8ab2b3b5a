import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from guacs.protocol.capacity import NodeCapacity
from guacs.protocol.errors import GuacsError
from mgmt_app.capacity.reports import Reports
from mgmt_app.capacity.rules import Rules
from mgmt_app.capacity.scheduler import Node, Size
from mgmt_app.capacity.slurm import Slurm, SlurmNode
from mgmt_app.capacity.yarn_state import ConfiguredSizes

GIB = 1 << 30
FULL, HALF, SMALL = Size(8, 16 * GIB), Size(4, 8 * GIB), Size(2, 4 * GIB)
NODE = Node("node1:8041", ("node1",), configured=FULL, granted=HALF)
RULES = Rules(min_cores=1, max_cores=None, silent_after=120, when_silent="restore", min_memory=GIB)


@pytest.mark.parametrize(
    ("settings", "free", "expected"),
    [
        ({}, SMALL, SMALL),
        ({}, Size(64, 99 * GIB), FULL),
        ({}, Size(0, 0), Size(1, GIB)),
        ({"min_cores": 16}, SMALL, Size(8, 4 * GIB)),
        ({"max_cores": 6, "max_memory": 2 * GIB}, FULL, Size(6, 2 * GIB)),
        ({"max_cores": 32}, Size(64, 99 * GIB), FULL),
        ({"grow": True}, Size(64, 99 * GIB), Size(64, 99 * GIB)),
        ({"scale_memory": True}, Size(2, 15 * GIB), SMALL),
        ({"scale_memory": True}, Size(4, 3 * GIB), Size(4, 3 * GIB)),
        ({"scale_memory": True}, Size(0, 15 * GIB), Size(1, 2 * GIB)),
    ],
)
def test_a_node_gets_what_is_free_within_its_bounds(settings, free, expected):
    assert replace(RULES, **settings).target(NODE, free, silence=10).size == expected


@pytest.mark.parametrize(
    ("rule", "free", "expected"),
    [
        ("restore", SMALL, FULL),
        ("restore", None, FULL),
        ("hold", SMALL, None),
        ("floor", SMALL, Size(1, GIB)),
        ("floor", None, None),
    ],
)
def test_a_silent_node_follows_the_stated_rule(rule, free, expected):
    target = replace(RULES, when_silent=rule).target(NODE, free, silence=121)
    assert (target and target.size) == expected


def test_a_node_has_time_to_make_its_first_report():
    assert RULES.target(NODE, None, silence=10) is None


@pytest.mark.parametrize(
    ("reported", "scheduled", "expected"),
    [
        (["Node1.example.org"], "node1", "Node1.example.org"),
        (["node1"], "NODE1.example.org", "node1"),
        (["node1.a.org"], "node1.b.org", None),
        (["node1.a.org", "node1.b.org"], "node1", None),
        (["node1.a.org", "node1.b.org"], "node1.b.org", "node1.b.org"),
        (["10.0.0.1"], "10.0.0.2", None),
    ],
)
def test_host_names_match_with_or_without_a_domain_unless_ambiguous(reported, scheduled, expected):
    reports = Reports()
    reports.update(NodeCapacity(host, 1, GIB) for host in reported)
    report = reports.find([scheduled])
    assert (report and report.capacity.host) == expected


def test_a_service_whose_clock_is_behind_does_not_silence_a_live_node():
    reports, then = Reports(), datetime.now(UTC) - timedelta(hours=1)
    for _ in range(2):
        reports.update([NodeCapacity("node1", 1, GIB, time=then)])
        assert reports.silence(reports.find(["node1"])) >= 3600
    reports.update([NodeCapacity("node1", 1, GIB, time=then + timedelta(seconds=30))])
    assert reports.silence(reports.find(["node1"])) < 60


@pytest.mark.parametrize(("free", "granted"), [(8, 8), (7, 8), (6, 6), (1, 2), (0, 0)])
def test_slurm_withholds_whole_cores_of_two_threads(free, granted):
    node = SlurmNode("node1", ("node1",), FULL, FULL, 2, 0, (), False)
    assert Slurm(0.5).nearest(node, Size(free, FULL.memory)) == Size(granted, FULL.memory)


def test_a_crash_in_mid_change_does_not_lose_the_configured_size(tmp_path):
    file = tmp_path / "yarn.json"
    sizes = ConfiguredSizes(file)
    sizes.confirm(NODE, HALF)
    sizes.expect(NODE, SMALL)
    for shown in (HALF, SMALL):
        assert ConfiguredSizes(file).configured(NODE.name, shown) == FULL


def test_a_size_that_we_did_not_give_is_the_new_configuration(tmp_path):
    file = tmp_path / "yarn.json"
    file.write_text(json.dumps({"version": 1, "nodes": {NODE.name: {"configured": FULL, "ours": [HALF]}}}))
    assert ConfiguredSizes(file).configured(NODE.name, HALF) == FULL
    assert ConfiguredSizes(file).configured(NODE.name, SMALL) == SMALL


@pytest.mark.parametrize(("text", "message"), [('{"version": 2}', "newer GUACS"), ("[", "is damaged")])
def test_state_that_cannot_be_read_is_refused(tmp_path, text, message):
    (tmp_path / "yarn.json").write_text(text)
    with pytest.raises(GuacsError, match=message):
        ConfiguredSizes(tmp_path / "yarn.json")
