"""Changes that keep most of an input's grammar, and so reach further into a parser than changed bytes do."""

import copy
import re
from collections import defaultdict
from contextlib import suppress

from lxml import etree

_NUMBERS = "0 -0 -1 1 1.5 .5 1. +1 1e9 1e308 1e999 -1e999 1e-999 NaN nan INF -INF inf 1_0 0x10 1,000 1.000.000 ² ٣ ①"
_TIMES = (
    "0001-01-01T00:00:00 0001-01-01T00:00:00+14:00 9999-12-31T23:59:59 9999-12-31T23:59:59-14:00 1900-01-01T00:00:00Z "
    "8999-12-31T23:59:59-12:00 1969-12-31T23:59:59Z 2026-02-30T12:00:00 2026-03-10T24:00:00 2026-11-01T01:30:00 "
    "0000 0002 9998 9999 2026-13 99:99:99 P1Y PT0S -PT1S P99999999999D P9999Y PT1e9S America ../UTC"
)
ODD_VALUES = [
    *_NUMBERS.split(),
    *_TIMES.split(),
    *(str(2**power + step) for power in (31, 32, 63, 64) for step in (-1, 0)),
    *("9" * digits for digits in (11, 30, 400, 5000)),
    *"\"'\\/|:;,=%_*+-.[](){}<>& \t\r\n\0\x7f\x85\xa0\u2028İß😀",
    *("", "true", "false", "null", "None", "[]", "{}", "]]>", "a:b", "{a}b", "x" * 300, "(" * 1200, "[" * 1200),
]
_TOKENS = [re.compile(each) for each in (r"\w+|\W", r"[\w.:+-]+|.|\n", r"'[^']*'|\"[^\"]*\"|[\w:-]+|\W", r".*\n|.+")]


class Words:
    """Replaces, drops, repeats and borrows words and lines."""

    def __init__(self, seeds, vocabulary=()):
        self._texts = [seed.decode(errors="replace") for seed in seeds]
        self._vocabulary = list(vocabulary) or ODD_VALUES

    def mutated(self, data, random):
        return self.changed(data.decode(errors="replace"), random).encode()

    def changed(self, text, random):
        split = random.choice(_TOKENS).findall
        tokens, others = split(text) or [""], split(random.choice(self._texts)) or [""]
        for _ in range(random.choice((1, 1, 1, 2, 4))):
            at, borrowed, length = (
                random.randrange(len(tokens) + 1),
                random.randrange(len(others)),
                random.randint(1, 6),
            )
            match random.randrange(9):
                case 0 | 1 | 2:
                    tokens[at : at + 1] = [random.choice(ODD_VALUES)]
                case 3:
                    tokens[at : at + 1] = [random.choice(self._vocabulary)]
                case 4:
                    tokens.insert(at, random.choice(self._vocabulary))
                case 5:
                    tokens[at : at + 1] = [others[borrowed]]
                case 6:
                    tokens[at:at] = others[borrowed : borrowed + length]
                case 7:
                    del tokens[at : at + length]
                case 8:
                    tokens[at:at] = tokens[at : at + length] * (
                        2000 if random.random() < 0.02 else random.choice((1, 2, 30))
                    )
        return "".join(tokens)


class Trees:
    """Changes a document's elements, attributes and texts, mostly to those of other seeds. It stays well-formed."""

    def __init__(self, seeds):
        self._elements = [element for seed in seeds if (root := _root(seed)) is not None for element in root.iter("*")]
        self._alike = defaultdict(list)
        for element in self._elements:
            self._alike[element.tag].append(element)
        self._words = Words({(element.text or "").strip().encode(): None for element in self._elements})

    def mutated(self, data, random):
        if (root := _root(data)) is None:
            return data
        for _ in range(random.choice((1, 1, 2, 3))):
            with suppress(ValueError):  # a character that XML cannot carry
                self._change(random.choice(list(root.iter("*"))), random)
        return etree.tostring(root, encoding="utf-8")

    def _change(self, element, random):
        parent, alike = element.getparent(), random.choice(self._alike.get(element.tag) or self._elements)
        donor = random.choice((alike, alike, random.choice(self._elements)))
        match random.randrange(10):
            case 0 | 1 | 2:
                leaf = random.choice([each for each in element.iter("*") if not len(each)] or [element])
                leaf.text = self._value(leaf.text or "", donor.text or "", random)
            case 3 | 4 if names := [*element.attrib, *alike.attrib]:
                name = random.choice(names)
                element.set(name, self._value(element.get(name, ""), alike.get(name, ""), random))
            case 5 if len(donor):
                element.insert(random.randint(0, len(element)), copy.deepcopy(random.choice(donor)))
            case 6 if parent is not None:
                parent.replace(element, copy.deepcopy(donor))
            case 7 if parent is not None:
                parent.remove(element)
            case 8 if parent is not None:
                element.addnext(copy.deepcopy(element))
            case 9 if element.attrib:
                del element.attrib[random.choice(element.keys())]
            case 9:
                element.tag = donor.tag

    def _value(self, own, borrowed, random):
        return random.choice((borrowed, random.choice(ODD_VALUES), self._words.changed(own, random)))


def _root(data):
    try:
        return etree.fromstring(data, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError:
        return None
