"""Numbers, sizes and durations for people to read. None has an exponent."""

from decimal import Decimal

_PREFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi")
_SPANS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def rounded(value: float | Decimal) -> str:
    """Whole from 100 up, to one place from 1 up, and to two digits below that."""
    if abs(float(value)) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(float(value)) >= 1 else f"{Decimal(f'{value:.2g}'):f}"


def figure(amount: Decimal) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".")


def quantity(value: float, unit: str) -> str:
    if unit == "s":
        return duration(value)
    if not unit.startswith("B"):
        return f"{number(value)}{'' if unit == '%' else ' '}{unit}".rstrip()
    scaled, prefix = _binary(value)
    return f"{number(scaled)} {prefix}{unit}"


def size(amount: float) -> str:
    """Bytes for a column, where every prefix has one decimal place."""
    scaled, prefix = _binary(amount)
    return f"{scaled:.1f} {prefix}B" if prefix else f"{amount} B"


def _binary(value: float) -> tuple[float, str]:
    power = min(max(0, int(abs(value)).bit_length() - 1) // 10, len(_PREFIXES) - 1)
    return value / 1024**power, _PREFIXES[power]


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{number(seconds)} s"
    parts: list[str] = []
    rest = round(seconds)
    for name, length in _SPANS:
        count, rest = divmod(rest, length)
        if count or parts:
            parts.append(f"{count} {name}" if count else "")
    return " ".join(filter(None, parts[:2]))


def spoken(seconds: float) -> str:
    """A duration in one unit, for a sentence."""
    if seconds < 120:
        return f"{number(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def clock(duration: float) -> str:
    seconds, milliseconds = divmod(round(duration * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    fraction = f".{milliseconds:03d}".rstrip("0") if milliseconds else ""
    return f"{f'{days}-' if days else ''}{hours:02d}:{minutes:02d}:{seconds:02d}{fraction}"
