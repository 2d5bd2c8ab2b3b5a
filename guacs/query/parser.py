"""Read XPath 1.0.

Every expression must be checked against the view, so this has to accept all that is valid. lxml shows no tree, and
elementpath refuses some valid expressions, such as `a = b = c`.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from guacs.protocol.errors import InvalidValue, LimitExceeded, quoted, suggestion
from guacs.protocol.wire.markup import storable
from guacs.protocol.wire.namespaces import GUACS
from guacs.query.syntax import (
    ANY_ELEMENT,
    ANY_NODE,
    ANYWHERE,
    CONTEXT,
    EQUALITIES,
    FUNCTIONS,
    ORDERINGS,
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
    operands_of,
    predicates_of,
    type_of,
    typed_arguments,
)

MAX_EXPRESSION = 16_384
MAX_NESTING = 32
MAX_CHAIN = 100

_LETTERS = r"A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf"
_NAME = rf"[{_LETTERS}][{_LETTERS}0-9.\-\xb7\u0300-\u036f]*"
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<literal>"[^"]*"|'[^']*')"""
    rf"|(?P<name>{_NAME}(?::(?:{_NAME}|\*))?)|(?P<symbol>//|::|\.\.|[!<>]=|[^ \t\r\n])"
)
_PRECEDENCE = (("or",), ("and",), EQUALITIES, ORDERINGS, ("+", "-"), ("*", "div", "mod"))
_LEVEL = {operator: level for level, operators in enumerate(_PRECEDENCE) for operator in operators}
_NODE_TYPES = ("node", "text", "comment", "processing-instruction")
_AXES = (
    *("ancestor", "ancestor-or-self", "attribute", "child", "descendant", "descendant-or-self", "following"),
    *("following-sibling", "namespace", "parent", "preceding", "preceding-sibling", "self"),
)
_EVERY_DESCENDANT = Step("descendant-or-self", ANY_NODE)
_BOUND = {"g": GUACS, "xml": "http://www.w3.org/XML/1998/namespace"}


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(
    xpath: str, namespaces: Mapping[str, str], longest: int = MAX_EXPRESSION, *, is_predicate: bool = False
) -> Expression:
    """Outside a predicate there is one context node, so `position()` and `last()` are read as 1."""
    xpath = xpath.strip()
    if len(xpath) > longest:
        raise LimitExceeded(f"the XPath is longer than the limit of {longest:,} characters; shorten or split it")
    if not xpath:
        raise InvalidValue("the XPath is empty; write one such as /*/g:JobHistory[g:Status='failed']")
    if storable(xpath) != xpath:
        raise InvalidValue(f"the XPath {quoted(xpath)} holds a character that XML cannot carry")
    expression = _Parser(xpath, {**_BOUND, **namespaces}, is_predicate).whole()
    layer = [expression]
    for _ in range(MAX_CHAIN):
        layer = [part for each in layer for part in (*operands_of(each), *predicates_of(each))]
    if layer:
        raise LimitExceeded(f"the XPath chains operations past the limit of {MAX_CHAIN}; simplify it")
    return expression


class _Parser:
    def __init__(self, xpath: str, namespaces: Mapping[str, str], is_predicate: bool) -> None:
        self._xpath = xpath
        self._namespaces = namespaces
        self._tokens = [_Token(str(each.lastgroup), each[0], each.start()) for each in _TOKEN.finditer(xpath)]
        self._tokens += [_Token("end", "", len(xpath))] * 2
        self._at = 0
        self._nesting = 0
        self._open_predicates = int(is_predicate)

    def whole(self) -> Expression:
        expression = self._operation()
        if self._next.kind != "end":
            self._fail("an operator")
        return expression

    @property
    def _next(self) -> _Token:
        return self._tokens[self._at]

    @property
    def _after_next(self) -> str:
        return self._tokens[self._at + 1].text

    def _take(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1].text

    def _accept(self, text: str) -> bool:
        return self._next.text == text and bool(self._take())

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            self._fail(f'"{text}"')

    def _fail(self, expected: str) -> NoReturn:
        token = self._next
        if token.kind == "end":
            raise InvalidValue(f"the XPath {quoted(self._xpath)} ends where {expected} should follow")
        where = f"at character {token.start + 1}, {quoted(self._xpath[token.start :])}"
        if token.text in ("'", '"'):
            raise InvalidValue(f"the XPath has a quotation mark that is never closed {where}")
        if token.text == "$":
            raise InvalidValue(f"the XPath has a variable {where}, and none is bound; write its value")
        raise InvalidValue(f"the XPath is not valid XPath 1.0: expected {expected} {where}")

    def _nested(self) -> Expression:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise LimitExceeded(f"the XPath nests brackets past the limit of {MAX_NESTING}; simplify it")
        expression = self._operation()
        self._nesting -= 1
        return expression

    def _operation(self, lowest: int = 0) -> Expression:
        left = self._signed()
        while (level := _LEVEL.get(self._next.text, -1)) >= lowest:
            operator = self._take()
            operands = [left, self._operation(level + 1)]
            while operator in ("or", "and") and self._accept(operator):
                operands.append(self._operation(level + 1))
            left = Operation(operator, tuple(operands))
        return left

    def _signed(self) -> Expression:
        signs = 0
        while self._accept("-"):
            signs += 1
        paths = [self._path()]
        while self._accept("|"):
            paths.append(self._path())
        expression = Operation("|", tuple(_nodes(path, "|") for path in paths)) if paths[1:] else paths[0]
        for _ in range(signs):
            expression = Operation("-", (expression,))
        return expression

    def _path(self) -> Expression:
        if self._next.text == "/" and not _begins_step(self._tokens[self._at + 1]):
            self._take()
            return Path(absolute=True)
        if self._next.text in ("/", "//"):
            return Path(self._steps([]), absolute=True)
        if (primary := self._primary()) is None:
            return Path(self._steps([self._step("a value")]))
        if predicates := self._predicates():
            primary = Filter(_nodes(primary, "a predicate"), predicates)
        return Path(self._steps([]), start=_nodes(primary, "/")) if self._next.text in ("/", "//") else primary

    def _steps(self, steps: list[Step]) -> tuple[Step, ...]:
        while self._next.text in ("/", "//"):
            if self._take() == "//":
                steps.append(_EVERY_DESCENDANT)
            step = self._step("a name")
            if step.axis == "child" and steps[-1:] == [_EVERY_DESCENDANT]:
                steps[-1] = Step(ANYWHERE, step.test, step.predicates)
            else:
                steps.append(step)
        return tuple(step for step in steps if step != Step("self", ANY_NODE))

    def _step(self, expected: str) -> Step:
        if self._next.text in (".", ".."):
            return Step("self" if self._take() == "." else "parent", ANY_NODE)
        axis = "attribute" if self._accept("@") else "child"
        if axis == "child" and self._next.kind == "name" and self._after_next == "::":
            if (axis := self._take()) not in _AXES:
                raise InvalidValue(f"{quoted(axis)} is not an axis of XPath; {suggestion(axis, _AXES)}")
            self._take()
        return Step(axis, self._node_test(expected), self._predicates())

    def _node_test(self, expected: str) -> Name | str:
        if self._accept("*"):
            return ANY_ELEMENT
        if self._next.kind != "name":
            self._fail(expected)
        word = self._take()
        if word not in _NODE_TYPES or not self._accept("("):
            return self._name(word)
        if word == "processing-instruction" and self._next.kind == "literal":
            self._take()  # no document of ours has one, whatever its target
        self._expect(")")
        return f"{word}()"

    def _name(self, word: str) -> Name:
        prefix, _, local = word.rpartition(":")
        if prefix and not self._namespaces.get(prefix):
            raise InvalidValue(
                f"the prefix {quoted(prefix)} of {quoted(word)} is not bound; declare it with xmlns, or use g"
            )
        return Name(self._namespaces[prefix] if prefix else "", None if local == "*" else local)

    def _predicates(self) -> tuple[Expression, ...]:
        predicates = []
        while self._accept("["):
            self._open_predicates += 1
            predicates.append(self._nested())
            self._open_predicates -= 1
            self._expect("]")
        return tuple(predicates)

    def _primary(self) -> Expression | None:
        token = self._next
        if token.kind == "number":
            return Number(float(self._take()), token.text)
        if token.kind == "literal":
            return Literal(self._take()[1:-1])
        if self._accept("("):
            expression = self._nested()
            self._expect(")")
            return expression
        is_call = token.kind == "name" and self._after_next == "(" and token.text not in _NODE_TYPES
        return self._call() if is_call else None

    def _call(self) -> Expression:
        word = self._take()
        resolved = self._name(word)
        name = f"g:{resolved.local}" if resolved.namespace == GUACS else resolved.clark
        if name not in FUNCTIONS:
            raise InvalidValue(f"{quoted(word)} is not a function of XPath 1.0; {suggestion(word, FUNCTIONS)}")
        self._expect("(")
        arguments = [] if self._next.text == ")" else [self._nested()]
        while self._accept(","):
            arguments.append(self._nested())
        self._expect(")")
        signature = FUNCTIONS[name]
        if not signature.fewest <= len(arguments) <= signature.most:
            allowed = " to ".join(map(str, sorted({signature.fewest, signature.most})))
            raise InvalidValue(f"{word}() is given {len(arguments)} arguments, and takes {allowed}")
        call = Call(name, tuple(arguments or ([CONTEXT] if signature.of_context else [])))
        for argument, wanted in typed_arguments(call):
            if wanted is Type.NODES:
                _nodes(argument, f"{word}()")
        if name == SECONDS and type_of(arguments[0]) is Type.NUMBER:
            return arguments[0]
        return Number(1, "1") if name in ("position", "last") and not self._open_predicates else call


def _begins_step(token: _Token) -> bool:
    return token.kind == "name" or token.text in ("*", "@", ".", "..")


def _nodes(expression: Expression, user: str) -> Expression:
    if (found := type_of(expression)) is Type.NODES:
        return expression
    is_time = user == "sum()" and isinstance(expression, Call) and expression.name == SECONDS
    advice = "; SummarizeUsage and `guacs report` add up durations" if is_time else ""
    raise InvalidValue(f"{user} needs a node-set, and is given a {found}{advice}")
