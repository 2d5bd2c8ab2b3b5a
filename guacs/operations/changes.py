"""Keep a partner's copy of the history in step."""

import base64
import hashlib
import struct

from cryptography.fernet import Fernet, InvalidToken

from guacs.operations.call import Call
from guacs.operations.errors import StaleCursor
from guacs.operations.history import require_history
from guacs.protocol.changes import ChangePage
from guacs.protocol.errors import InvalidValue
from guacs.protocol.record import FIELDS
from guacs.protocol.view import View
from guacs.store.history import changelog

_DEFAULT_CHANGES, _MAX_CHANGES = 1000, 10_000
_CURSOR = struct.Struct("!16sQQ")  # the view's fingerprint, and the position; then how many fields the record had
_FIELDS_OF_FIRST_CURSORS = 28  # which do not say


def get_changes(call: Call, text: str | None, limit: int | None) -> ChangePage:
    """A cursor is encrypted, since a position in the log would count hidden changes, and is tied to its view."""
    view, database = require_history(call), call.context.database
    limit = min(limit or _DEFAULT_CHANGES, _MAX_CHANGES)
    cipher = Fernet(base64.urlsafe_b64encode(database.key("change cursors")))
    epoch = changelog.epoch(database, view)
    if text:
        try:
            packed = cipher.decrypt(text.encode())
        except InvalidToken:
            raise InvalidValue("the Cursor is not one that this site gave out") from None
        given_for, *position = _CURSOR.unpack_from(packed)
        if given_for != _fingerprint(view, epoch, int(packed[_CURSOR.size :] or _FIELDS_OF_FIRST_CURSORS)):
            cause = "what you may see has changed, or the site was restored from a backup or forgot a person"
            raise StaleCursor(f"{cause}; drop your copy and start again with no Cursor")
    else:
        with database.read() as connection:
            position = [0, changelog.head(connection)]
    changes, reached, more = changelog.history_changes(database, view, changelog.Cursor(*position), limit)
    call.records, call.fields = len(changes), view.fields
    packed = _CURSOR.pack(_fingerprint(view, epoch, len(FIELDS)), *reached) + b"%d" % len(FIELDS)
    return ChangePage(changes, cipher.encrypt(packed).decode(), more)


def _fingerprint(view: View, epoch: int, field_count: int) -> bytes:
    """Fields that are newer than a cursor do not count: any value of theirs comes in a later change."""
    old = {field.name for field in FIELDS[:field_count]}
    grants = sorted(repr((sorted(each.fields & old), sorted(each.pseudonyms & old), each.rows)) for each in view.grants)
    return hashlib.blake2b(repr((grants, epoch)).encode() + view.pseudonym_key, digest_size=16).digest()
