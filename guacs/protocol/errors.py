"""Everything that GUACS raises on purpose. A message says what was wrong, where, and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class GuacsError(Exception):
    """A failure whose message is meant for the user."""


class InvalidValue(GuacsError, ValueError):
    """A name or value that the record does not allow."""


class InvalidEvent(InvalidValue):
    """One event of a batch was refused, and with it the batch. `index` counts from 0."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(f"event at index {index}: {cause}")
        self.index = index
        self.cause = cause


class LimitExceeded(GuacsError):
    """A request that asks for more than a stated limit. The message says how to narrow it."""


class AccessDenied(GuacsError):
    """A refusal by identity or policy."""


class ServiceUnavailable(GuacsError):
    """The service could not be reached, or cannot answer now. The same request may work later."""


class ServiceFault(GuacsError):
    """Any other refusal. `kind` is the fault's element name, such as `ResourceUnknownFault`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class LimitFault(ServiceFault, LimitExceeded):
    """The service found that the request passes one of its limits."""


def needs_extra(what: str, extra: str) -> str:
    return f'{what} needs the extra "{extra}"; in the GUACS source folder, run: pip install ".[{extra}]"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest choice, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    typed = word.lower()[:80]
    close = get_close_matches(typed, by_lower_case, n=5)
    # A name's first word means that name, though another may share more letters: User is UserName, not Cluster.
    longer = [each for each in close if each.startswith(typed) and by_lower_case[each][len(typed) :][:1].isupper()]
    nearest = longer or close
    if nearest:
        return f"did you mean {by_lower_case[nearest[0]]}?"
    return f"choose from {', '.join(by_lower_case.values())}"


def printable(text: str) -> str:
    """The text on one line, with each character that could drive a terminal spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    """Somebody's text inside a message: short, and on one line."""
    return f'"{printable(text[:80])}{"..." if len(text) > 80 else ""}"'
