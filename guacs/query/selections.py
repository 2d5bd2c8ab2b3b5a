"""Compile a path from the root to the records, or the fields of records, that it selects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from guacs.protocol.record import FIELD, Record
from guacs.protocol.wire.markup import leaf
from guacs.protocol.wire.namespaces import GUACS
from guacs.query.arithmetic import NotCompilable
from guacs.query.conditions import Compiler, any_of, conjuncts, field_of_child, require_fit
from guacs.query.document import Document
from guacs.query.scalars import value_xml
from guacs.query.syntax import (
    ANY_ELEMENT,
    ANY_NODE,
    ANYWHERE,
    CONTEXT,
    DOWNWARD,
    HISTORY,
    ROOT,
    TEXT_NODE,
    Call,
    Expression,
    Filter,
    Literal,
    Name,
    Operation,
    Path,
    Step,
    rebuilt,
)
from guacs.store.plans.conditions import AllOf, Condition, Present
from guacs.store.plans.scope import Scope

_NAMED_HISTORY = Operation("=", (Call("local-name", (CONTEXT,)), Literal(str(HISTORY.local))))


def simplified(expression: Expression) -> Expression:
    """The same expression, with the usual ways to reach the records spelt one way."""
    match expression := rebuilt(expression, simplified, simplified):
        case Filter(Path((*before, last)) as path, predicates) if last.test == HISTORY and last.axis in DOWNWARD:
            # The records share one parent, so their positions under it are their positions in the whole set.
            return replace(path, steps=(*before, replace(last, predicates=last.predicates + predicates)))
        case Path(steps, _, Path() as start):
            return replace(start, steps=start.steps + tuple(map(_by_name, steps)))
        case Path(steps):
            return replace(expression, steps=tuple(map(_by_name, steps)))
    return expression


def _by_name(step: Step) -> Step:
    is_history = step.axis in DOWNWARD and step.test == ANY_ELEMENT and step.predicates[:1] == (_NAMED_HISTORY,)
    return Step(step.axis, HISTORY, step.predicates[1:]) if is_history else step


@dataclass(frozen=True)
class Selected:
    """The records of `base` that meet the conditions or, given `fields`, their elements or those elements' text."""

    base: Scope
    conditions: tuple[Condition, ...] = ()
    fields: tuple[str, ...] = ()
    as_text: bool = False

    @property
    def scope(self) -> Scope:
        """It has just the records that give a node."""
        present = [any_of(map(Present, self.fields))] if self.fields else []
        return replace(self.base, predicates=(*self.base.predicates, *self.conditions, *present))

    def where(self, predicates: tuple[Expression, ...], *, positions: bool = True) -> "Selected":
        selected = self
        for predicate in predicates:
            if self.fields[1:] or self.as_text:
                raise NotCompilable("a predicate on several fields, or on text nodes")
            compiler = Compiler(self.base.view, next(iter(self.fields), None), selected.scope if positions else None)
            selected = replace(selected, conditions=selected.conditions + conjuncts(compiler.predicate(predicate)))
            require_fit(selected.conditions)
        return selected

    def texts(self, record: Record) -> Iterator[tuple[str, str]]:
        """The name and text of each selected field that the record has."""
        for name in self.fields:
            if (value := record[FIELD[name].position]) is not None:
                yield name, FIELD[name].kind.to_xml(value)

    def results(self, record: Record) -> list[Record] | list[str]:
        if not self.fields:
            return [record]
        return [value_xml(text) if self.as_text else leaf(f"g:{name}", text) for name, text in self.texts(record)]


@dataclass(frozen=True)
class Selector:
    scope: Scope
    document: Document

    def select(self, expression: Expression, *, at_root: bool = True) -> Selected:
        """Unless the context node is the root, only an absolute path has one meaning."""
        match expression:
            case Operation("|", operands):
                return _united([self.select(operand, at_root=at_root) for operand in operands])
            case Filter(nodes, predicates):
                return self.select(nodes, at_root=at_root).where(predicates)
            case Path(steps, _, start) if start:
                selected = self.select(start, at_root=at_root)
            case Path(_, absolute) if absolute or at_root:
                selected, steps = self._entered(steps_from_root(expression))
            case _:
                raise NotCompilable("this path")
        for step in steps:
            selected = _after(step, selected)
        return selected

    def _entered(self, steps: tuple[Step, ...]) -> tuple[Selected, tuple[Step, ...]]:
        match steps:
            case (first, *_) if first.test == HISTORY and first.axis in DOWNWARD:
                return Selected(self.scope).where(first.predicates), steps[1:]
            case (Step(axis) as first, *_) if axis in (ANYWHERE, "descendant") and self._only_records_have(first):
                return Selected(self.scope), steps
            case (Step("child", _, ()) as first, second, *_) if first.admits(HISTORY):
                if second.axis in DOWNWARD and self._only_records_have(second):
                    return Selected(self.scope), steps[1:]
        raise NotCompilable("this path")

    def _only_records_have(self, step: Step) -> bool:
        return step.field is not None and not self.document.others_hold(Name(GUACS, step.field))


def steps_from_root(path: Path) -> tuple[Step, ...]:
    """A path's steps as taken from the root element, or none if it does not go down through it."""
    if not path.absolute:
        return path.steps
    match path.steps:
        case (Step("child", _, ()) as first, *rest) if first.admits(ROOT):
            return tuple(rest)
        case (Step(axis) as first, *_) if axis in (ANYWHERE, "descendant") and first.name not in (None, ROOT):
            return path.steps
    return ()


def _after(step: Step, selected: Selected) -> Selected:
    if not selected.fields:
        if child := field_of_child(step):
            return replace(selected, fields=(child[0],)).where(child[1], positions=False)
        if step.axis == "child" and step.test in (ANY_ELEMENT, ANY_NODE, Name(GUACS, None)):
            return replace(selected, fields=_listed_fields(step.predicates))
    elif not selected.as_text and step == Step("child", TEXT_NODE):
        return replace(selected, as_text=True)
    elif not selected.as_text and step == Step("parent", ANY_NODE):
        return Selected(selected.base, (*selected.conditions, any_of(map(Present, selected.fields))))
    raise NotCompilable("this path")


def _listed_fields(predicates: tuple[Expression, ...]) -> tuple[str, ...]:
    """Those of `*` or of `*[self::g:JobId or self::g:Queue]`."""
    match predicates:
        case ():
            return tuple(FIELD)
        case (Operation("or" | "|", choices),):
            names = [name for name in FIELD if Path((Step("self", Name(GUACS, name)),)) in choices]
            if len(names) == len(choices):
                return tuple(names)
    raise NotCompilable("a predicate on several fields")


def _united(parts: list[Selected]) -> Selected:
    first = parts[0]
    if all(part.fields == first.fields and part.as_text == first.as_text for part in parts):
        either = any_of(AllOf(part.conditions) for part in parts)
        require_fit([either])
        return replace(first, conditions=(either,))
    if all(part.fields and replace(part, fields=first.fields) == first for part in parts):
        return replace(first, fields=tuple(name for name in FIELD if any(name in part.fields for part in parts)))
    raise NotCompilable("a union of different fields of different records")
