from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from guacs.protocol.errors import InvalidValue
from guacs.runtime.token_files import read_token
from guacs.runtime.toml_file import Text, TomlFile


@dataclass
class Rate:
    since: date
    price: Decimal = Decimal(0)


@dataclass
class Settings:
    token: Text | None = None
    count: int = 1
    seconds: float = 1
    files: tuple[Path, ...] = ()
    rates: tuple[Rate, ...] = ()


def read(folder, text, encoding="utf-8"):
    (folder / "a.toml").write_text(text, encoding=encoding)
    return TomlFile(folder / "a.toml", "version", 1).read(Settings)


def test_values_get_their_types(tmp_path):
    text = "token = ' t '\nseconds = 0.5\nfiles = 'b'\n[rates]\nsince = '2026-01-02'\nprice = 0.10000000000000000001"
    rate = Rate(date(2026, 1, 2), Decimal("0.10000000000000000001"))
    assert read(tmp_path, text, "utf-8-sig") == Settings("t", 1, 0.5, (tmp_path / "b",), (rate,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("token = 123456", "^token must be some text in quotes$"),
        ("count = 1.5", "must be a whole number"),
        ("count = true", "must be a whole number"),
        ("count = 1" + "0" * 400, "must be a whole number"),
        ("seconds = inf", "must be a number"),
        ("seconds = true", "must be a number"),
        ("files = ['a', '']", "files 2 must be a path"),
        ("rates = 5", "rates must be a table"),
        ("[[rates]]\nsince = 2026-01-01\n[[rates]]\nsince = 2026-01-01T10:00:00", "rates 2: since must be a date"),
        ("[[rates]]\nsince = 2026-01-01\nprice = '1'", "rates 1: price is .* without quotes"),
    ],
)
def test_a_value_of_another_type_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InvalidValue, match=message):
        read(tmp_path, text)


def test_a_token_file_may_have_a_mark_comments_and_blank_lines(tmp_path):
    (tmp_path / "token").write_text("# for the lab\n\n secret \n", encoding="utf-8-sig", newline="\r\n")
    assert read_token(tmp_path / "token") == "secret"
