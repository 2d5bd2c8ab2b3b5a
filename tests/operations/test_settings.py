"""Making a site, and mistakes in its settings."""

import socket

import pytest

from guacs.site import Site as SiteFolder
from tests.support.site import Site, guacs


def test_a_name_stays_text_and_a_site_is_never_made_twice(tmp_path):
    name = 'Universidade "São" \\ $name\ndatabase = "x"'
    guacs("init", tmp_path, "--name", name)
    assert "a site already" in guacs("init", tmp_path, "--name", "Other", status=1).stderr
    assert SiteFolder(tmp_path).name == name
    assert {(tmp_path / file).stat().st_mode & 0o077 for file in ("guacs.toml", "guacs.db")} == {0}


def test_settings_saved_on_windows_are_read(tmp_path):
    Site(tmp_path, name="São Paulo")
    settings = tmp_path / "guacs.toml"
    settings.write_text(settings.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert SiteFolder(tmp_path).name == "São Paulo"


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("[limits]\nquery_second = 5", "did you mean query_seconds"),
        ("[limit]\nquery_seconds = 5", "did you mean limits"),
        ("[limits]\nquery_seconds = '5'", "must be a number"),
        ("[limits]\nreads_a_caller = 0", "above 0"),
        ("[retention]\nhistory_days = 0", "keep nothing"),
        ("[retention]\nhistory_days = -1", "0 or more"),
        ("[limits", "line"),
        ("[[tariffs.rates]]\nsince = 2026-01-01\ncore_hour = 1", "need a currency"),
        ("[[tariffs.rates]]\ncore_hour = 1", "since is missing"),
        ("[[tariffs.rates]]\nsince = '01/02/2026'", "a date such as"),
        ("[[tariffs.rates]]\nsince = 2026-01-01\nexempt = ['node_failure']", "did you mean node-failure"),
        ("".join(f"[[tariffs.rates]]\nsince = 2026-01-01\nkwh = {price}\n" for price in "12"), "two rates"),
        ("[tls]\ncert = 'missing.pem'", "missing.pem"),
    ],
)
def test_a_mistake_stops_the_service_with_its_cause(tmp_path, toml, words):
    Site(tmp_path).configure(toml)
    with socket.create_server(("127.0.0.1", 0)) as taken:  # so that a mistake which passed could not leave it serving
        assert words in guacs("serve", "--site", tmp_path, "--port", taken.getsockname()[1], status=1).stderr


def test_plain_http_beyond_loopback_needs_a_flag(tmp_path):
    Site(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:  # so that it never listens beyond loopback
        command = ("serve", "--site", tmp_path, "--host", "0.0.0.0", "--port", taken.getsockname()[1])
        assert "--allow-plain-http" in guacs(*command, status=1).stderr
        assert "cannot listen" in guacs(*command, "--allow-plain-http", status=1).stderr


def test_a_missing_site_database_or_port_is_named(tmp_path):
    assert "guacs init" in guacs("serve", "--site", tmp_path, status=1).stderr
    Site(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in guacs("serve", "--site", tmp_path, "--port", taken.getsockname()[1], status=1).stderr
    (tmp_path / "guacs.db").unlink()
    assert "is missing" in guacs("serve", "--site", tmp_path, "--port", "0", status=1).stderr
    assert not (tmp_path / "guacs.db").exists()
