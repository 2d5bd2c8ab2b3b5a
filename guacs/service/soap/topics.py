"""Topic expressions. The topics are all roots, so the three dialects differ only in wildcards and unions."""

import re
from collections.abc import Mapping

from guacs.protocol.errors import InvalidValue, quoted, suggestion
from guacs.protocol.events import JOB_HISTORY
from guacs.protocol.notifications import TOPICS
from guacs.protocol.wire.namespaces import DRAFT_TOPIC_DIALECTS, GUACS, TOPIC_DIALECTS

_KINDS = ("Simple", "Concrete", "Full")
DIALECTS = {base + kind: kind for base in (TOPIC_DIALECTS, DRAFT_TOPIC_DIALECTS) for kind in _KINDS}

_NAME = r"[^\W\d][\w.-]*"
_PATH = re.compile(rf"(?:({_NAME}):)?(//)?({_NAME}|\*|\.)((?://?(?:(?:{_NAME}:)?{_NAME}|\*|\.))*)")
_ITSELF = re.compile(r"(?://?\.)*")
_MAX_LENGTH = 2000


class UnknownTopic(InvalidValue):
    """A well-formed expression that names a topic which the service does not have."""


def topics_of(expression: str, kind: str, prefixes: Mapping[str, str]) -> set[str] | None:
    """The topics that an expression names, or None for a wildcard."""
    expression = expression.strip()
    if len(expression) > _MAX_LENGTH:
        raise InvalidValue(f"the topic expression is longer than the limit of {_MAX_LENGTH:,} characters")
    paths = [_PATH.fullmatch(path.strip()) for path in expression.split("|")]
    is_full = len(paths) > 1 or bool(re.search(r"\*|//|(^|[/:])\.", expression))
    if not all(paths) or (is_full and kind != "Full") or ("/" in expression and kind == "Simple"):
        raise InvalidValue(f"{quoted(expression)} is not a topic expression of the {kind} dialect, such as g:JobFailed")
    named = {_topic(path, prefixes) for path in paths if path}
    return None if "*" in named else named


def _topic(path: re.Match[str], prefixes: Mapping[str, str]) -> str:
    prefix, _, name, rest = path.groups()
    if prefix and prefix not in prefixes:
        raise InvalidValue(f"the prefix of {quoted(path[0])} is not declared; the topics' namespace is {GUACS}")
    if prefix and prefixes[prefix] != GUACS:
        raise UnknownTopic(f"{quoted(path[0])} is not in the topics' namespace, {GUACS}")
    if not _ITSELF.fullmatch(rest):
        raise UnknownTopic(f"{quoted(path[0])} names a child topic, and no topic has children")
    if name == JOB_HISTORY:
        raise UnknownTopic("JobHistory can be read but not subscribed to; use the three end topics, or GetChanges")
    if name not in (*TOPICS, "*", "."):
        raise UnknownTopic(f"{quoted(name)} is not a topic; {suggestion(name, TOPICS)}")
    return "*" if name == "." else name
