from datetime import datetime
from decimal import Decimal

import pytest

from guacs.protocol.errors import InvalidValue
from mgmt_app.federation.file import read_federation_file
from tests.support.needs import CHECKOUT

SITE = '[[site]]\nname = "A"\nurl = "http://127.0.0.1:1/guacs"\n'
QUOTA = SITE + '[[quota]]\nuser = "alice"\n'


def test_the_example_reads_the_same_when_saved_on_windows(tmp_path):
    for name in ("university-a", "company-b", "company-c"):
        (tmp_path / f"{name}.token").write_text(f"secret-{name}\r\n", encoding="utf-8-sig")
    text, path = (CHECKOUT / "examples" / "federation.toml").read_text(), tmp_path / "grid.toml"
    path.write_text(text)
    clean = read_federation_file(path)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert read_federation_file(path) == clean
    assert (clean.name, clean.home) == ("Viral kinetics grid", "University A")
    assert clean.sites[1].token == "secret-company-b"
    assert (clean.quotas[1].limit, clean.quotas[1].since) == (Decimal("1200.50"), datetime.fromisoformat("2026-03-01"))
    assert "secret" not in repr(clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it lists no site"),
        ("version = 2\nnovelty = 1", "newer release"),
        ("[site]\nname = 'A'", "two brackets"),
        ("[[sites]]\nname = 'A'", "did you mean site?"),
        ("[[site]]\nname = A", "line 2"),
        ("[[site]]\nname = 'A'\nurl = 'a.example:8080'", "site 1: url must be an address"),
        (SITE + "tokenfile = 'x'", "did you mean token_file?"),
        (SITE + "token_file = 'absent'", "cannot read the token_file"),
        (SITE + "home = 'A'", "move it above the first table"),
        ("home = 'B'\n" + SITE, 'no site called "B"'),
        (SITE + SITE.replace('"A"', '"a"'), "two sites are called"),
        (SITE + SITE.replace('"A"', '"B"'), "would count twice"),
        ("timeout = nan\n" + SITE, "timeout is"),
        (QUOTA + "period = 'month'", "exactly one of core_hours"),
        (QUOTA + "jobs = '1.000'\nperiod = 'month'", "a number without quotes"),
        (QUOTA + "jobs = -1\nperiod = 'month'", "0 or more"),
        (QUOTA + "jobs = 1", "either a period"),
        (QUOTA + "jobs = 1\nperiod = 'monthly'", "did you mean month?"),
        (QUOTA + "jobs = 1\nsince = '01/02/2026'", "is not a date"),
        (QUOTA + "jobs = 1\nsince = 2026-02-01\nuntil = 2026-01-01", "since must be before until"),
        (QUOTA + "charge = 1\nperiod = 'year'", "charge and currency go together"),
        (QUOTA + "jobs = 1\nperiod = 'year'\nsites = ['B']", 'no site called "B"'),
        (SITE + "[[quota]]\njobs = 1\nperiod = 'year'", "say whose it is"),
        (SITE + "[alerts]\ncommand = ['sh', '-c', 'echo {title}']", "must be a whole argument"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    path = tmp_path / "grid.toml"
    path.write_text(text)
    with pytest.raises(InvalidValue) as refusal:
        read_federation_file(path)
    assert str(path) in str(refusal.value)
    assert cause in str(refusal.value)
