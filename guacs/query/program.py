"""An expression as lxml runs it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from lxml import etree

from guacs.protocol.wire.markup import Element
from guacs.protocol.wire.namespaces import GUACS
from guacs.query.scalars import number_text, seconds, value_xml
from guacs.query.syntax import (
    ANYWHERE,
    HISTORY,
    SECONDS,
    Call,
    Expression,
    Filter,
    Literal,
    Name,
    Number,
    Operation,
    Path,
    Step,
    Type,
    type_of,
    typed_arguments,
)


def _seconds(_: object, text: str) -> float:
    return seconds(text)


def _number_text(_: object, number: float) -> str:
    return number_text(number)


def _sum_exactly(_: object, charges: list[Element]) -> float:
    return float(_total(charges))


def _total(charges: list[Element]) -> Decimal:
    return sum((Decimal(charge.text or 0) for charge in charges), Decimal(0))


_EXTENSIONS: dict[tuple[str, str], Callable[..., Any]] = {
    (GUACS, "seconds"): _seconds,
    (GUACS, "number-text"): _number_text,
    (GUACS, "sum"): _sum_exactly,
}


@dataclass
class Program:
    """It is plain data, so that it can go to another process. With `is_total`, the answer is the sum of its nodes."""

    text: str = ""
    prefixes: dict[str, str] = field(default_factory=lambda: {GUACS: "g"})
    variables: dict[str, Any] = field(default_factory=dict)
    is_total: bool = False
    may_select_document: bool = False

    @classmethod
    def of(cls, expression: Expression, *, may_select_document: bool = False) -> "Program":
        charges = _summed_charges(expression)
        program = cls(is_total=charges is not None, may_select_document=may_select_document)
        program.text = program._written(charges or expression)
        return program

    def compiled(self, template: str = "{}") -> etree.XPath:
        namespaces = {prefix: namespace for namespace, prefix in self.prefixes.items()}
        return etree.XPath(
            template.format(self.text), namespaces=namespaces, extensions=_EXTENSIONS, regexp=False, smart_strings=False
        )

    def results(self, root: Element) -> Iterator[int | str]:
        """A record as its index in the document, and anything else as XML."""
        found = self.compiled()(root, **self.variables)
        if self.is_total or not isinstance(found, list):
            yield value_xml(_total(found) if self.is_total else found)
            return
        # lxml leaves the document node out of a result.
        if self.may_select_document and self.compiled("boolean(({})[not(..)])")(root, **self.variables):
            found.insert(0, root)
        records = enumerate(root.iterchildren(HISTORY.clark))
        for node in found:
            if isinstance(node, str | tuple):
                yield value_xml(node if isinstance(node, str) else node[1])
            elif node.tag == HISTORY.clark:
                yield next(index for index, record in records if record is node)
            else:
                yield etree.tostring(node, encoding="unicode", with_tail=False).replace(f' xmlns:g="{GUACS}"', "", 1)

    def _written(self, expression: Expression) -> str:
        match expression:
            case Number(_, str(spelling)):
                return spelling
            case Number(value) | Literal(value):
                self.variables[name := f"v{len(self.variables)}"] = value
                return f"${name}"
            case Call(name):
                arguments = ", ".join(self._argument(*each) for each in typed_arguments(expression))
                if name == SECONDS:
                    return f"{SECONDS}(string({arguments}))"
                return f"{'g:sum' if _summed_charges(expression) else name}({arguments})"
            case Operation("-", (operand,)):
                return f"(-{self._written(operand)})"
            case Operation(operator, operands):
                return f"({f' {operator} '.join(map(self._written, operands))})"
            case Filter(nodes, predicates):
                return f"({self._written(nodes)}){self._predicates(predicates)}"
            case Path(steps, absolute, start):
                relative = "/".join(map(self._step, steps)) or "."
                return f"({self._written(start)})/{relative}" if start else f"/{relative}" if absolute else relative

    def _argument(self, argument: Expression, wanted: Type) -> str:
        # libxml2 would write a large or small number with an exponent.
        is_printed = wanted is Type.STRING and type_of(argument) is Type.NUMBER
        return f"g:number-text({self._written(argument)})" if is_printed else self._written(argument)

    def _step(self, step: Step) -> str:
        axis = "descendant-or-self::node()/child" if step.axis == ANYWHERE else step.axis
        test = step.test
        if isinstance(test, Name):
            prefix = test.namespace and self.prefixes.setdefault(test.namespace, f"n{len(self.prefixes)}") + ":"
            # libxml2's XPath knows fewer letters than XML allows, and every name in our documents is ASCII.
            local = test.local or "*"
            test = f"{prefix or ''}{local}" if local.isascii() else "*[false()]"
        return f"{axis}::{test}{self._predicates(step.predicates)}"

    def _predicates(self, predicates: tuple[Expression, ...]) -> str:
        return "".join(f"[{self._written(predicate)}]" for predicate in predicates)


def _summed_charges(expression: Expression) -> Expression | None:
    match expression:
        case Call("sum", (Path((*_, last)) as charges,)) if last.field == "Charge":
            return charges
    return None
