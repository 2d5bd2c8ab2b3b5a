"""Quantities as people say them."""

_PREFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi")
_SPANS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def quantity(value: float, unit: str) -> str:
    if unit == "s":
        return duration(value)
    if not unit.startswith("B"):
        return f"{number(value)}{'' if unit == '%' else ' '}{unit}".rstrip()
    power = min(max(0, int(abs(value)).bit_length() - 1) // 10, len(_PREFIXES) - 1)
    return f"{number(value / 1024**power)} {_PREFIXES[power]}{unit}"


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
