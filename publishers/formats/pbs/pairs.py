"""The `key=value` pairs of a PBS line, with what its user typed kept apart from what the server wrote.

The server escapes nothing, but keeps an order, and typed text comes in two places:

    user= group= [account= project= jobname=] queue= ctime= start= exec_host= [Resource_List.*=] end= resources_used.*=
"""

import re
from collections.abc import Callable, Iterator

from guacs.protocol.errors import InvalidValue
from publishers.formats.spellings import count_in, split_pairs

Pairs = dict[str, str]

_PLAIN_HEAD = re.compile(
    r"""user=(\S*) group=(\S*) (?:account=(?:"([^"\s]*)"|([^"'\s]*)) )?(?:project=([^"'\s]*) )?jobname=([^"'\s]*) """
    r"(?=queue=\S+ ctime=)"
)
_HEAD_KEYS = ("gridname", "user", "group", "account", "project", "accounting_id", "jobname")
_KEY = re.compile(r"(?<!\S)([\w.-]++)=")
_QUEUE = re.compile(r"(?<!\S)queue=\S++ (?:resvname=(?:(?!queue=)\S*+ ){1,50}?)?(?:resvID=\S++ )?ctime=\d")
_CLOSING = {quote: re.compile(rf"{quote}(?!\S)") for quote in "\"'"}
_EXIT_AFTER_NAME = re.compile(r" Exit_status=(-?\d+)\Z")
_REQUEST = "Resource_List."
_MAX_READINGS = 20


def ends_in_typed_text(message: str) -> bool:
    """Whether a newline in the account, project or name has broken the line."""
    return " queue=" not in message and any(key in message for key in (" account=", " project=", " jobname="))


def read_pairs(message: str, cost: Callable[[Pairs], tuple[int, ...]]) -> Pairs:
    """Where typed text imitates so much of a line that it has several readings, the one with the highest `cost`."""
    if head := _PLAIN_HEAD.match(message):
        rest = message[head.end() :]
        if '"' not in rest and "'" not in rest:
            words = rest.split()
            try:
                values = split_pairs(words)
            except ValueError:
                values = {}  # a value has a space
            if len(values) == len(words) and values.keys().isdisjoint(_HEAD_KEYS):
                values["user"], values["group"], in_quotes, bare, values["project"], values["jobname"] = head.groups("")
                values["account"] = in_quotes or bare
                return values
    if message.startswith("gridname=") and message.count('" user=') > 1:
        raise InvalidValue("the line names two users, and either may be part of a value")
    starts = [found.start() for found in _QUEUE.finditer(message)]
    if not starts:
        return _server_part(message)
    if len(starts) > _MAX_READINGS:
        starts[1:-_MAX_READINGS] = []
    # An imitation either lies in the name, before the server's part, or in a request, after it.
    stops = [*starts[1:], len(message)]
    readings = [
        _reading(message, start)
        for start, stop in zip(starts, stops, strict=True)
        if stop == len(message) or _REQUEST in message[start:stop]
    ]
    return max(reversed(readings), key=cost) if len(readings) > 1 else readings[0]


def _reading(message: str, queue_at: int) -> Pairs:
    head, values = message[:queue_at].rstrip(), _server_part(message[queue_at:])
    if "Exit_status" not in values and "end" in values and (code := _EXIT_AFTER_NAME.search(head)):
        head, values["Exit_status"] = head[: code.start()], code[1]  # as Moab writes it
    later = list(_HEAD_KEYS)

    def comes_next(key: str) -> bool:
        if found := key in later:
            del later[: later.index(key) + 1]
        return found

    return values | dict(_pairs(head, comes_next))


def _server_part(text: str) -> Pairs:
    values: Pairs = {}
    # The last `end` is the server's, and no quote that a user left open reaches past it.
    end_at = text.rfind(" end=")
    before, after = (text, "") if end_at < 0 else (text[:end_at], text[end_at:])
    in_requests = False
    for key, value in _pairs(before):
        if key.startswith(_REQUEST):
            in_requests = True
            if key not in values or (count_in(value) or 0) > (count_in(values[key]) or 0):
                values[key] = value
        elif not (in_requests and key in _HEAD_KEYS):
            values.setdefault(key, value)
    return values | dict(_pairs(after))


def _pairs(text: str, is_key: Callable[[str], bool] = bool) -> Iterator[tuple[str, str]]:
    """A bare value runs up to the next key."""
    never_closed = set()
    key = _next_key(text, 0, is_key)
    while key:
        start = key.end()
        quote = text[start : start + 1]
        closing = None
        if quote in _CLOSING and quote not in never_closed and not (closing := _CLOSING[quote].search(text, start + 1)):
            never_closed.add(quote)
        following = _next_key(text, closing.end() if closing else start, is_key)
        value = text[start : following.start() if following else None].rstrip()
        yield key[1], value[1:-1] if closing and value[-1] == quote else value
        key = following


def _next_key(text: str, start: int, is_key: Callable[[str], bool]) -> re.Match[str] | None:
    return next((found for found in _KEY.finditer(text, start) if is_key(found[1])), None)
