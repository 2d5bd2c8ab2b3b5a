"""Files that hold one secret."""

from pathlib import Path

from guacs.protocol.errors import InvalidValue


def read_token(file: Path, setting: str = "token_file") -> str:
    """The first line that is neither blank nor a comment."""
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InvalidValue(f"cannot read the {setting} {file}: {error.strerror}") from None
    for line in map(str.strip, lines):
        if line and not line.startswith("#"):
            return line
    raise InvalidValue(f"the {setting} {file} holds no token")
