"""The two SOAP versions and the two generations of the standards, as data over one implementation."""

from dataclasses import dataclass, field

from guacs.protocol.wire import namespaces as ns


@dataclass(frozen=True)
class Soap:
    version: str
    namespace: str
    media_type: str

    def content_type(self, action: str | None = None) -> str:
        named = f'; action="{action}"' if action and self is SOAP_1_2 else ""
        return f"{self.media_type}; charset=utf-8{named}"


SOAP_1_1 = Soap("1.1", ns.SOAP11, "text/xml")
SOAP_1_2 = Soap("1.2", ns.SOAP12, "application/soap+xml")
SOAP_VERSIONS = {soap.version: soap for soap in (SOAP_1_1, SOAP_1_2)}


@dataclass(frozen=True)
class Generation:
    """What is written uses the same prefixes in both generations, so only these values differ."""

    name: str
    namespaces: dict[str, str]  # by prefix
    actions: dict[str, str]  # how each standard's WS-Addressing actions begin
    topic_dialect: str
    new_value: str
    old_value: str
    reference_holder: str
    # None where the final standards' faults serve as they are
    faults: dict[str, str] | None = field(default=None)

    @property
    def is_final(self) -> bool:
        return self.faults is None

    def envelope(self, soap: Soap, header: str = "", addressing: str | None = None) -> tuple[str, str]:
        """The text before and after a body. Headers may use another WS-Addressing, under the prefix `a`."""
        prefixes = {"s": soap.namespace, "g": ns.GUACS, **self.namespaces, **({"a": addressing} if addressing else {})}
        declarations = "".join(f' xmlns:{prefix}="{namespace}"' for prefix, namespace in prefixes.items())
        header = header and f"<s:Header>{header}</s:Header>"
        return f'<?xml version="1.0" encoding="UTF-8"?>\n<s:Envelope{declarations}>{header}<s:Body>', _END


_END = "</s:Body></s:Envelope>"
_DRAFT_ACTIONS = "http://docs.oasis-open.org/{}/2004/06/{}"

FINAL = Generation(
    name="final",
    namespaces={
        "wsa": ns.WSA,
        "bf": ns.BASE_FAULTS,
        "rp": ns.PROPERTIES,
        "rl": ns.LIFETIME,
        "wsnt": ns.NOTIFICATION,
    },
    actions={
        "rp": "http://docs.oasis-open.org/wsrf/rpw-2/{port_type}/",
        "rl": "http://docs.oasis-open.org/wsrf/rlw-2/{port_type}/",
        "wsnt": "http://docs.oasis-open.org/wsn/bw-2/{port_type}/",
    },
    topic_dialect=f"{ns.TOPIC_DIALECTS}Simple",
    new_value="NewValues",
    old_value="OldValues",
    reference_holder="ReferenceParameters",
)

DRAFT = Generation(
    name="draft",
    namespaces={
        "wsa": ns.DRAFT_WSA,
        "bf": ns.DRAFT_BASE_FAULTS,
        "rp": ns.DRAFT_PROPERTIES,
        "rl": ns.DRAFT_LIFETIME,
        "wsnt": ns.DRAFT_NOTIFICATION,
    },
    actions={
        "rp": _DRAFT_ACTIONS.format("wsrf", "WS-ResourceProperties/"),
        "rl": _DRAFT_ACTIONS.format("wsrf", "WS-ResourceLifetime/"),
        "wsnt": _DRAFT_ACTIONS.format("wsn", "WS-BaseNotification/"),
    },
    topic_dialect=f"{ns.DRAFT_TOPIC_DIALECTS}Simple",
    new_value="NewValue",
    old_value="OldValue",
    reference_holder="ReferenceProperties",
    faults={
        "InvalidModificationFault": "InvalidSetResourcePropertiesRequestContentFault",
        "TopicExpressionDialectUnknownFault": "TopicPathDialectUnknownFault",
        "MultipleTopicsSpecifiedFault": "InvalidTopicExpressionFault",
        **dict.fromkeys(
            (
                "InvalidFilterFault",
                "InvalidMessageContentExpressionFault",
                "InvalidProducerPropertiesExpressionFault",
                "UnacceptableInitialTerminationTimeFault",
                "UnrecognizedPolicyRequestFault",
                "UnsupportedPolicyRequestFault",
            ),
            "SubscribeCreationFailedFault",
        ),
    },
)
GENERATIONS = {generation.name: generation for generation in (FINAL, DRAFT)}
