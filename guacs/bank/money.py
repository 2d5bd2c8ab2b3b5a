"""Rounding to a currency's smallest unit."""

from decimal import Decimal

from guacs.store.rows import MILLIONTHS

# The minor units of ISO 4217, where they are not 2
_CODES_BY_DECIMALS = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}
_DECIMALS = {code: places for places, codes in _CODES_BY_DECIMALS.items() for code in codes.split()}


class Money:
    """Amounts are millionths."""

    def __init__(self, currency: str | None) -> None:
        self.currency = currency
        self.decimals = _DECIMALS.get((currency or "").strip().upper(), 2)
        self._unit: int = MILLIONTHS // 10**self.decimals

    def rounded(self, amount: int) -> int:
        """A half always goes up, so adding whole units first makes no difference, and only a remainder need be kept."""
        return (amount + self._unit // 2) // self._unit * self._unit

    def decimal(self, amount: int) -> Decimal:
        return Decimal(self.rounded(amount) // self._unit).scaleb(-self.decimals)

    def text(self, amount: int) -> str:
        return f"{self.decimal(amount)} {self.currency or ''}".strip()
