"""Why a run costs what it does."""

from decimal import Decimal
from typing import NamedTuple

from guacs.bank.pricing import PriceList, quantity
from guacs.bank.rates import PRICES
from guacs.protocol.record import Record
from guacs.protocol.values import format_decimal
from guacs.store.history.edits import StoredRun

_UNKNOWN = {
    "core_hour": "Processors",
    "memory_gb_hour": "RequestedMemory or ResidentMemory",
    "billing_hour": "Billing",
    "kwh": "Energy",
}


class Line(NamedTuple):
    item: str
    quantity: Decimal | None = None
    price: Decimal | None = None
    amount: Decimal | None = None
    why: str | None = None


def explained(run: StoredRun, prices: PriceList | None) -> list[Line]:
    """A line for each price, then what today's rates make of them, then the stored Charge."""
    record, charge = run.record, prices(run.record) if prices else None
    if terms := prices.terms(record) if prices else None:
        lines = [
            _priced(record, name, terms.prices.get(name, Decimal(0)), f"the rate for {terms.rates[name]}")
            for name in PRICES
            if name in terms.rates
        ]
        why = "too little is known of the run" if charge is None else None
        if record.end_reason in terms.exempt:
            why = f"{record.end_reason} is exempt, by the rate for {terms.rates['exempt']}"
    else:
        lines, why = [], "no rate was in force when the run started"
    return [*lines, Line("by the rates", amount=charge, why=why), _stored(run, charge)]


def _priced(record: Record, name: str, price: Decimal, source: str) -> Line:
    if (used := quantity(name, record)) is None:
        lacking = "WallTime" if record.wall_time is None and name != "kwh" else _UNKNOWN[name]
        return Line(name, None, price, None, f"{source}; the run has no {lacking}")
    return Line(name, Decimal(f"{used:.6f}"), price, Decimal(f"{used * price:.6f}"), source)


def _stored(run: StoredRun, charge: Decimal | None) -> Line:
    stored = run.record.charge
    if stored is not None and not run.priced:
        why = "from the log, so the rates do not apply"
    elif stored == charge:
        why = "the same"
    else:
        by = "" if stored is None or charge is None else f" by {format_decimal(stored - charge)}"
        why = f"differs{by}; `guacs history reprice` would replace it"
    return Line("stored Charge", amount=stored, why=why)
