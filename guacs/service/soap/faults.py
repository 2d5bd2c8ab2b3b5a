"""Errors as SOAP faults, each with the typed detail that its standard gives it."""

from datetime import UTC, datetime

from guacs.protocol.errors import GuacsError
from guacs.protocol.values import format_time
from guacs.protocol.wire import namespaces as ns
from guacs.protocol.wire.markup import leaf, tag
from guacs.protocol.wire.soap import FINAL, SOAP_1_1, Generation, Soap

_SOAP_1_2_CODES = {"Client": "Sender", "Server": "Receiver"}
_CHANGE_FAILURE = '<rp:ResourcePropertyChangeFailure Restored="true"/>'
_SET_FAULTS = (
    "rp:InvalidModificationFault",
    "rp:UnableToModifyResourcePropertyFault",
    "rp:SetResourcePropertyRequestFailedFault",
)


class Refusal(GuacsError):
    """A fault by its name in the final standards, such as `wsnt:TopicNotSupportedFault`.

    `ours` and `detail` are XML for before and after the base fault's own content. The drafts have room for neither.
    """

    def __init__(self, name: str, message: str, detail: str = "", *, ours: str = "", code: str = "Client") -> None:
        super().__init__(message)
        self.name, self.ours, self.code = name, ours, code
        self.detail = _CHANGE_FAILURE if name in _SET_FAULTS else detail

    @property
    def action(self) -> str:
        """For WS-Addressing. It follows the standard that defines the fault, and not that of the operation."""
        if self.code not in _SOAP_1_2_CODES:
            return f"{ns.WSA}/soap/fault"
        return f"http://docs.oasis-open.org/{'wsn' if self.name.startswith('wsnt:') else 'wsrf'}/fault"

    def http_status(self, soap: Soap) -> int:
        return 400 if soap is not SOAP_1_1 and self.code == "Client" else 500

    def xml(self, soap: Soap, generation: Generation, standard: str) -> str:
        """`standard` is the prefix of the operation's own namespace."""
        detail = self._typed_detail(generation, standard)
        if soap is SOAP_1_1:
            return tag(
                "s:Fault", leaf("faultcode", f"s:{self.code}") + leaf("faultstring", self) + tag("detail", detail)
            )
        code = tag("s:Code", leaf("s:Value", f"s:{_SOAP_1_2_CODES.get(self.code, self.code)}"))
        return tag("s:Fault", code + tag("s:Reason", leaf("s:Text", self, xml__lang="en")) + tag("s:Detail", detail))

    def _typed_detail(self, generation: Generation, standard: str) -> str:
        prefix, _, name = self.name.partition(":")
        base = leaf("bf:Timestamp", format_time(datetime.now(UTC))) + leaf("bf:Description", self)
        if generation.faults is None or prefix == "g":
            declarations = {f"xmlns__{prefix}": ns.RESOURCE} if prefix == "r" else {}
            return tag(self.name, self.ours + base + self.detail, xmlns__bf=FINAL.namespaces["bf"], **declarations)
        # The drafts have no WS-Resource: each standard declares ResourceUnknownFault for itself.
        if name == "ResourceUnavailableFault":
            return tag("bf:BaseFault", base)
        return tag(f"{standard if prefix == 'r' else prefix}:{generation.faults.get(name, name)}", base)
