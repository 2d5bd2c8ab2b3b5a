"""The many values of one request."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from guacs.protocol.errors import InvalidEvent, InvalidValue

Value = TypeVar("Value")


@dataclass(frozen=True)
class Batch(Collection[Value]):
    """Values that are read only as the operation takes them, so that it can first refuse the caller or the size."""

    items: Sequence[Any]
    read: Callable[[int, Any], Value]

    def __len__(self) -> int:
        return len(self.items)

    def __contains__(self, value: object) -> bool:
        return any(value == each for each in self)

    def __iter__(self) -> Iterator[Value]:
        for index, item in enumerate(self.items):
            try:
                yield self.read(index, item)
            except InvalidValue as error:
                raise InvalidEvent(index, str(error)) from None
