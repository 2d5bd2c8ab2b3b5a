"""The fuzzing targets work, with no fuzzer."""

from contextlib import suppress
from random import Random

import pytest
from lxml import etree

from guacs.operations import events
from guacs.service.soap.application import OPERATIONS
from publishers.formats.pbs import logs as pbs
from tests.fuzz import soap_seeds
from tests.fuzz.target import NAMES, opened


@pytest.mark.parametrize("name", NAMES)
def test_a_target_accepts_its_seeds_and_its_mutator_changes_them(name, tmp_path):
    with opened(name, tmp_path) as target:
        accepted = sum(map(target.run, target.seeds))
        mutants = {target.mutator.mutated(target.seeds[0], Random(seed)) for seed in range(20)}
    assert accepted >= len(target.seeds) / 4  # some are cut from the middle of a log, or meant for other services
    assert len(mutants) > 5


def test_every_operation_has_a_seed():
    named = set()
    for seed in soap_seeds.seeds():
        with suppress(etree.XMLSyntaxError):
            named |= {etree.QName(each).localname for each in etree.fromstring(seed).iterfind("{*}Body/*")}
    assert {operation.local_name for operation in OPERATIONS} <= named


@pytest.mark.parametrize(("name", "module", "function"), [("soap", events, "store_events"), ("pbs", pbs, "ended")])
def test_an_error_that_the_product_hides_is_a_finding(name, module, function, tmp_path, monkeypatch):
    with opened(name, tmp_path) as target, pytest.raises(ZeroDivisionError):
        monkeypatch.setattr(module, function, lambda *_, **__: 1 / 0)
        list(map(target.run, target.seeds))
