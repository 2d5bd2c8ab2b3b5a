"""lxml's answer over the whole document as a view shows it, and ours in the same terms."""

import math
import re
from datetime import datetime

import pytest
from lxml import etree

from guacs.protocol.errors import AccessDenied
from guacs.protocol.record import Record
from guacs.protocol.view import WHOLE_VIEW
from guacs.protocol.wire.markup import tag
from guacs.protocol.wire.namespaces import GUACS, MUWS1, PROPERTIES, TOPICS, G
from guacs.protocol.wire.records import record_xml
from guacs.query.evaluate import evaluate
from guacs.store.plans.scope import Scope

PREFIXES = {"g": GUACS, "muws": MUWS1, "wstop": TOPICS}
READABLE = {
    f"{G}Disclosure": '<g:Disclosure><g:Field pseudonym="true">UserName</g:Field></g:Disclosure>',
    f"{G}NodeCapacity": "".join(
        f"<g:NodeCapacity><g:Host>n{n}</g:Host><g:Cores>{n}</g:Cores><g:Memory>64</g:Memory></g:NodeCapacity>"
        for n in (1, 2)
    ),
    f"{{{TOPICS}}}TopicSet": f'<t:TopicSet xmlns:t="{TOPICS}"><g:JobFailed t:topic="true"/></t:TopicSet>',
    f"{{{MUWS1}}}ResourceId": f'<m:ResourceId xmlns:m="{MUWS1}">urn:site</m:ResourceId>',
}


def _refuse():
    raise AccessDenied("you may not read JobCounts")


OTHERS = {name: (lambda text=text: text) for name, text in READABLE.items()} | {f"{G}JobCounts": _refuse}


def ask(database, xpath, view=WHOLE_VIEW, columns=None):
    return list(evaluate(xpath, PREFIXES, database, Scope(view), OTHERS, columns))


def _rooted(content):
    return etree.XML(f'<g:ResourceProperties xmlns:g="{GUACS}">{content}</g:ResourceProperties>')


def document(records, view):
    shown = filter(None, map(view.cut, sorted(records, key=lambda record: (record.end_time, record.job_id))))
    return _rooted("".join(record_xml("JobHistory", record) for record in shown) + "".join(READABLE.values()))


def _seconds(_, value):
    text = value if isinstance(value, str) else value[0].text if value else ""
    if parts := re.fullmatch(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?", text):
        hours, minutes, seconds = (float(part or 0) for part in parts.groups())
        return round(hours * 3600 + minutes * 60 + seconds, 3)
    return datetime.fromisoformat(text).timestamp() if text else math.nan


def _plain(item):
    if isinstance(item, float):
        return pytest.approx(item, rel=1e-12, nan_ok=True)
    if isinstance(item, etree._Element):
        return [(element.tag, element.text, dict(element.attrib)) for element in item.iter()]
    return item[1] if isinstance(item, tuple) else item


def expected(root, xpath):
    found = root.xpath(xpath, namespaces=PREFIXES, extensions={(GUACS, "seconds"): _seconds})
    return [_plain(item) for item in (found if isinstance(found, list) else [found])]


def answered(database, xpath, view=WHOLE_VIEW, columns=None):
    results = ask(database, xpath, view, columns)
    root = _rooted("".join(record_xml("JobHistory", each) if isinstance(each, Record) else each for each in results))
    return [_scalar(element) if element.tag == f"{G}Value" else _plain(element) for element in root]


def _scalar(value):
    text, kind = value.text or "", value.get("type")
    return float(text) if kind == "number" else text == "true" if kind == "boolean" else text


def notification(new, old=None, namespace=PROPERTIES, values="Values"):
    parts = (f"<rp:{age}{values}>{xml}</rp:{age}{values}>" for age, xml in (("Old", old), ("New", new)) if xml)
    return tag("rp:ResourcePropertyValueChangeNotification", "".join(parts), xmlns__rp=namespace, xmlns__g=GUACS)
