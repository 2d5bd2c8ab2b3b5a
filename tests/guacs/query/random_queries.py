"""Seeded XPath expressions that name only what a view allows."""

from guacs.protocol.record import FIELD

_ORDERINGS = ["<", "<=", ">", ">="]
_NUMBERS = ["0", "1", "2", "3", "4", "4.0", "-1", "-2.5", "61.5", "65.753", "300", "5400", "1099511627776", "0.000001"]
_WORDS = ["", "a", "4", "4.0", "04", "alice", "Alice", "ção", "a<b", "n1", "%", "_", "2026-03", "PT0S", "-2.5", "e"]
_USED = "JobId JobName UserName GridId Queue ExecHost Status Source FromHost Processors Gpus Memory ExitCode Charge"


class Queries:
    def __init__(self, random, view, records):
        self.random = random
        self.pick = random.choice
        self.shown = [record for record in map(view.cut, records) if record]
        self.times = sorted(view.fields & {"StartTime", "EndTime", "SubmitTime"})
        self.clocks = self.times + sorted(view.fields & {"CpuTime", "WallTime"})
        self.fields = sorted(view.fields & set(_USED.split())) + self.clocks
        self.clear = [name for name in self.fields if name not in view.pseudonyms]
        self.plain = [name for name in self.clear if name not in self.clocks]
        self.texts = [name for name in self.plain if name != "Charge"] + self.times
        self.small = [name for name in self.plain if name in ("Processors", "Gpus", "ExitCode", "Charge")]

    def word(self, name):
        value = self.pick(self.shown)[FIELD[name].position]
        is_real = value is not None and self.random.random() < 0.7
        return f"'{FIELD[name].kind.to_xml(value) if is_real else self.pick(_WORDS)}'"

    def atom(self):
        return self.pick([f"g:{self.pick(self.small)}", f"g:seconds(g:{self.pick(self.clocks)})", self.pick(_NUMBERS)])

    def number(self, depth):
        if depth and self.random.random() < 0.6:
            return self.pick(
                [
                    f"({self.number(depth - 1)} {self.pick('+-*')} {self.number(depth - 1)})",
                    f"{self.number(depth - 1)} div {self.atom()}",
                    f"({self.atom()} mod {self.pick(['2', '-3', '0', '3600'])})",
                    f"-{self.number(depth - 1)}",
                ]
            )
        extras = [f"g:{self.pick(self.plain)}", f"string-length(g:{self.pick(self.texts)})"]
        return self.pick([self.atom(), self.atom(), *extras, f"count(g:{self.pick(self.fields)})"])

    def test(self, depth=2):
        if depth and self.random.random() < 0.5:
            left, right = self.test(depth - 1), self.test(depth - 1)
            joined = [f"{left} and {right}", f"({left} or {right})", f"not({left})", f"({left}) = boolean({right})"]
            return self.pick(joined)
        name, text, time = self.pick(self.fields), self.pick(self.texts), self.pick(self.times)
        equality, comparison = self.pick(["=", "!="]), self.pick(["=", "!=", *_ORDERINGS])
        return self.pick(
            [
                f"g:{name}",
                f"g:{name} {equality} {self.word(name)}",
                f"{self.word(name)} {equality} ./g:{name}/text()",
                f"g:{name} {equality} {self.pick(['true()', 'false()'])}",
                f"g:{self.pick(self.clear)} {equality} {self.pick(_NUMBERS)}",
                f"g:{self.pick(self.plain)} {comparison} '{self.pick(['4', 'abc', '', '0'])}'",
                f"g:{self.pick(self.plain)} {comparison} true()",
                f"g:{self.pick(self.plain)} {self.pick(_ORDERINGS)} g:{self.pick(self.plain)}",
                f"g:{text} {equality} g:{self.pick([name for name in self.texts if name not in self.times])}",
                f"g:{time} {equality} g:{self.pick(self.times)}",
                f"string(g:{text}) {equality} {self.word(text)}",
                f"{self.number(2)} {comparison} {self.number(1)}",
                f"{self.number(2)} {comparison} {self.pick(_NUMBERS)}",
                f"boolean({self.number(2)})",
                f"g:seconds(g:{time}) {comparison} g:seconds('{self.pick(self.shown).end_time.isoformat()}')",
                f"{self.pick(['contains', 'starts-with'])}(g:{text}, {self.word(text)})",
                f"starts-with(g:{time}, '2026-0{self.pick('1234')}')",
                f"contains(concat(g:{text}, ' ', g:JobId), g:{self.pick(self.texts)})",
            ]
        )

    def position(self):
        place = self.pick(["0", "1", "2", "2.5", "7", "1000", "last()", "last() - 1", "last() - 4.5"])
        ranged = f"position() {self.pick(['=', '!=', *_ORDERINGS])} {place}"
        return self.pick([place, ranged, f"position() > 2 and {ranged}", f"{ranged} or {self.test(0)}"])

    def records(self):
        start = self.pick(["/*/g:JobHistory", "//g:JobHistory", "g:JobHistory", "/g:ResourceProperties/g:JobHistory"])
        predicates = [
            self.position() if self.random.random() < 0.25 else self.test() for _ in range(self.pick([1, 1, 2]))
        ]
        return start + "".join(f"[{predicate}]" for predicate in predicates)

    def compilable(self):
        """One of the forms that must run as SQL."""
        records, name = self.records(), self.pick(self.fields)
        return self.pick(
            [
                records,
                records,
                f"count({records})",
                f"{records}/g:{name}",
                f"{records}/g:JobId/text()",
                f"({records}/g:{name})[{self.pick(['1', 'last()', 'position() < 4'])}]",
                f"{records}/g:{name}[. != {self.word(name)}]/..",
                f"{records} | {self.records()}",
                f"count({records}/*)",
                f"count({records}/g:{name})",
                f"sum({records}/g:{self.pick(self.clear)})",
                f"count({records}) div count(//g:JobHistory)",
                f"string({records}/g:{name})",
                f"not({records})",
                f"{records}/g:{name} = {self.word(name)}",
                f"count(//g:JobHistory[g:{name} = {self.word(name)}])",
                f"//g:JobHistory[g:JobId > count(//g:JobHistory[{self.test()}])]",
            ]
        )

    def other(self):
        """One that needs lxml, over a document that may be narrowed."""
        records, name, text = self.records(), self.pick(self.fields), self.pick(self.texts)
        hard = self.pick([f"substring(g:{text}, 2, 1) != 'l'", "position() mod 2 = 1", "contains(., 'n1')", "*[12]"])
        axis = self.pick(["following-sibling", "preceding-sibling", "following", "preceding", "ancestor-or-self"])
        node = self.pick(["*", "g:JobHistory", f"g:{name}", "text()", f"g:JobHistory[{self.test(0)}]"])
        return self.pick(
            [
                f"{records}[{hard}]",
                f"{records}[{hard}][{self.position()}]/g:{name}",
                f"//g:JobHistory[{hard} and {self.test()}][{self.position()}]",
                f"{records}/{axis}::{node}[{self.pick('123')}]",
                f"count({records}/g:{name}/{axis}::{node})",
                f"{records}[g:{name} = ../g:JobHistory[{self.position()}]/g:{name}]",
                f"{records}[{hard}]/g:JobId | {self.records()}/g:{name}",
                f"/*/*[{self.test()}][{self.position()}]",
                f"string-length({records}/..)",
                f"name({records}/*[3])",
                f"count({records}//node())",
            ]
        )
