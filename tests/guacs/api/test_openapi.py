"""The service against its own description."""

import subprocess
import sys
from pathlib import Path

import pytest
import schemathesis

from guacs.protocol.keys import KEYS
from guacs.protocol.measures import MEASURES
from guacs.protocol.record import FIELD
from guacs.service.api.routes import ENDPOINTS
from tests.support.api import Api
from tests.support.needs import CHECKOUT

# The service takes more spellings than it describes, and a schema cannot tell a good XPath, date or cursor.
UNDECIDABLE = "negative_data_rejection,positive_data_acceptance"


def test_anyone_may_read_a_valid_description_of_every_field_key_and_measure(filled):
    document = Api(filled, None).request("/openapi.json").json()
    schemathesis.openapi.from_dict(document).validate()
    schemas = document["components"]["schemas"]
    assert document["openapi"].startswith("3.1.")
    assert list(schemas["Job"]["properties"]) == list(FIELD)
    assert set(schemas["Group"]["properties"]) == {*KEYS, *MEASURES}


def test_the_manual_names_every_route_and_parameter():
    page = (CHECKOUT / "docs/api.md").read_text()
    names = {each.path.replace("{month}", "MONTH") for each in ENDPOINTS}
    names |= {given.name for each in ENDPOINTS for given in each.parameters if not each.is_in_path(given)}
    assert [name for name in names if f"{name}`" not in page] == []


@pytest.mark.slow
def test_schemathesis_finds_no_failure_and_no_reply_outside_the_description(filled, tmp_path):
    url = Api(filled).url
    run = [Path(sys.executable).with_name("st"), "run", f"{url}/openapi.json", f"--url={url}"]
    run += [f"--header=Authorization: Bearer {filled.token()}", "--checks=all", f"--exclude-checks={UNDECIDABLE}"]
    run += ["--seed=1", "--max-examples=15", "--phases=examples,fuzzing", "--generation-database=none"]
    run += ["--suppress-health-check=all", "--request-timeout=120"]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(ENDPOINTS)}" in done.stdout
    assert "Traceback" not in filled.log.read_text()
