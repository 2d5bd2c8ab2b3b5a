"""How a publisher learns that the site has lost what it once acknowledged, as after a restore."""

from dataclasses import dataclass

from guacs.protocol.markup import Element, is_true, leaf
from guacs.protocol.namespaces import G


@dataclass
class Checkpoint:
    """`mark` is the site's name for a moment of its history. Without one, `since` is a Unix time to go by."""

    mark: str = ""
    since: int | None = None
    is_lost: bool = False  # the site no longer has all that it had at the mark before this one

    def to_xml(self) -> str:
        return leaf("g:Checkpoint", self.mark, since=self.since)

    def update(self, response: Element) -> None:
        """From the reply to a request that carried it."""
        header = response.getroottree().find(f"*/{G}Checkpoint")
        if header is not None:
            self.mark, self.since = header.text or "", None
            self.is_lost |= is_true(header.get("lost"))
