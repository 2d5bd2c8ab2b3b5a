"""Balances as XML."""

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal

from guacs.protocol.balances import Balance
from guacs.protocol.values import format_decimal, format_time, parse_time
from guacs.protocol.wire.markup import Element, leaf, local_name, tag


def balance_xml(balance: Balance) -> str:
    values = {
        "Project": balance.project,
        "Measure": balance.measure,
        "Granted": format_decimal(balance.granted),
        "Used": format_decimal(balance.used),
        "Reserved": None if balance.reserved is None else format_decimal(balance.reserved),
        "Left": format_decimal(balance.left),
        "Since": format_time(balance.since),
        "Until": format_time(balance.until),
        "RunsOut": balance.runs_out,
    }
    content = "".join([leaf(f"g:{name}", value) for name, value in values.items()])
    return tag("g:Balance", content, lacking=balance.lacking, currency=balance.currency)


def read_balance(element: Element) -> Balance:
    texts = {local_name(child): child.text or "" for child in element}
    return Balance(
        project=texts["Project"],
        measure=texts["Measure"],
        granted=Decimal(texts["Granted"]),
        used=Decimal(texts["Used"]),
        reserved=Decimal(texts["Reserved"]) if "Reserved" in texts else None,
        left=Decimal(texts["Left"]),
        since=parse_time(texts["Since"]),
        until=parse_time(texts["Until"]),
        runs_out=date.fromisoformat(texts["RunsOut"]) if "RunsOut" in texts else None,
        lacking=int(element.get("lacking") or 0),
        currency=element.get("currency"),
    )


def lapsed_xml(ends: Mapping[str, datetime]) -> str:
    return "".join(leaf("g:Lapsed", project, ended=format_time(end)) for project, end in ends.items())


def read_lapsed(reply: Element) -> dict[str, datetime]:
    return {each.text or "": parse_time(each.get("ended", "")) for each in reply.iterfind("{*}Lapsed")}
