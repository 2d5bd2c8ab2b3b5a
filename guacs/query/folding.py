"""Have the database work out each count, sum, test and first value that is the same wherever it stands."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from guacs.query.arithmetic import MIRRORED, NotCompilable
from guacs.query.selections import Selector
from guacs.query.syntax import (
    CONTEXT,
    Call,
    Expression,
    Filter,
    Literal,
    Number,
    Operation,
    Path,
    Type,
    parts_of,
    rebuilt,
    type_of,
    typed_arguments,
)
from guacs.store.plans.totals import Totals


def exactly(total: int | Decimal) -> Number:
    return Number(float(total), exact=Decimal(total))


def is_constant(expression: Expression) -> bool:
    return not any(isinstance(part, Path) or part in (Call("position"), Call("last")) for part in parts_of(expression))


@dataclass(frozen=True)
class Folder:
    selector: Selector
    totals: Totals
    at_root: bool = True

    def fold(self, expression: Expression) -> Expression:
        inner = Folder(self.selector, self.totals, at_root=False)
        expression = rebuilt(expression, self.fold, inner.fold)
        with suppress(NotCompilable):
            return self._folded(expression)
        return expression

    def _folded(self, expression: Expression) -> Expression:
        match expression:
            case Call("count", (nodes,)):
                selected = self.selector.select(nodes, at_root=self.at_root)
                return exactly(self.totals.count(selected.scope, selected.fields))
            case Call("sum", (nodes,)):
                selected = self.selector.select(nodes, at_root=self.at_root)
                if len(selected.fields) == 1 and selected.fields[0] not in selected.base.view.pseudonyms:
                    return exactly(self.totals.sum(selected.scope, selected.fields[0]))
            case Call(name) if name != "id":
                return Call(name, tuple(self._as(wanted, each) for each, wanted in typed_arguments(expression)))
            case Operation(comparison, (left, right)) if comparison in MIRRORED:
                return self._compared(left, comparison, right)
            case Operation(operator, operands) if operator != "|":
                wanted = type_of(expression)
                return Operation(operator, tuple(self._as(wanted, operand) for operand in operands))
        return expression

    def _compared(self, left: Expression, comparison: str, right: Expression) -> Expression:
        if type_of(right) is Type.NODES:
            left, comparison, right = right, MIRRORED[comparison], left
        if type_of(right) is Type.BOOLEAN:
            return Operation(comparison, (self._as(Type.BOOLEAN, left), right))
        if type_of(left) is Type.NODES and is_constant(right):
            return self._exists(Filter(left, (Operation(comparison, (CONTEXT, right)),)))
        raise NotCompilable("this comparison")

    def _as(self, wanted: Type, operand: Expression) -> Expression:
        if type_of(operand) is Type.NODES and wanted is not Type.NODES:
            with suppress(NotCompilable):
                return self._exists(operand) if wanted is Type.BOOLEAN else self._first_text(operand)
        return operand

    def _exists(self, nodes: Expression) -> Expression:
        scope = self.selector.select(nodes, at_root=self.at_root).scope
        return Call("true" if self.totals.exceeds(scope, 0) else "false")

    def _first_text(self, nodes: Expression) -> Expression:
        selected = self.selector.select(nodes, at_root=self.at_root)
        if not selected.fields:
            raise NotCompilable("a whole record as a string")
        record = self.totals.first(selected.scope)
        return Literal(next((text for _, text in selected.texts(record)), "") if record else "")
