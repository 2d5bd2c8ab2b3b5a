"""Find policies by id and version."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from math import inf

from authz import names
from authz.errors import Problem
from authz.model import Policy, PolicySet, Reference

Document = Policy | PolicySet


class Repository:
    """The top-level policies of a set of files.

    When it is not `complete`, a file was refused, so a dangling reference is probably no fault of its own.
    """

    def __init__(
        self,
        candidates: Sequence[Document],
        others: Sequence[Document],
        on_unresolved: Callable[[Problem], None] | None,
        *,
        complete: bool,
    ) -> None:
        given = {each.source.file for each in candidates}
        self.documents = (*candidates, *(each for each in others if each.source.file not in given))
        self.problems: list[Problem] = []
        self._versions: dict[tuple[bool, str], dict[tuple[int, ...], Document]] = defaultdict(dict)
        for document in self.documents:
            first = self._versions[_name(document)].setdefault(_numbers(document.version), document)
            if first is not document:
                cause = f"{document.id} version {document.version} is also in {first.source}; change one id"
                self.problems.append(Problem(document.source, cause))
        for reference in (each for document in self.documents for each in references_in(document)):
            if complete and self.resolve(reference) is None:
                (on_unresolved or self.problems.append)(self.missing(reference))

    def resolve(self, reference: Reference) -> Document | None:
        versions = self._versions.get((reference.is_set, reference.id), {})
        accepted = [version for version in versions if _accepts(reference, version)]
        return versions[max(accepted)] if accepted else None

    def unreferenced(self, documents: Sequence[Document]) -> list[Document]:
        """The latest version of each id that none of them leads to, so an outdated version never becomes a root."""
        named: set[tuple[bool, str]] = set()
        waiting = list(documents)
        while waiting:
            for name in {(each.is_set, each.id) for each in references_in(waiting.pop())} - named:
                named.add(name)
                waiting += self._versions.get(name, {}).values()
        latest: dict[tuple[bool, str], Document] = {}
        for document in documents:
            known = latest.setdefault(_name(document), document)
            if _numbers(document.version) > _numbers(known.version):
                latest[_name(document)] = document
        return [document for name, document in latest.items() if name not in named]

    def missing(self, reference: Reference) -> Problem:
        if versions := self._versions.get((reference.is_set, reference.id)):
            hint = f" in an accepted version; there is {', '.join(each.version for each in versions.values())}"
        elif (not reference.is_set, reference.id) in self._versions:
            hint = f"; use {'PolicyIdReference' if reference.is_set else 'PolicySetIdReference'} for that id"
        else:
            close = get_close_matches(reference.id, [each.id for each in self.documents], n=1, cutoff=0.8)
            hint = f"; did you mean {close[0]}?" if close else ""
        cause = f"no file holds the {'policy set' if reference.is_set else 'policy'} {reference.id}{hint}"
        return Problem(reference.source, cause, names.PROCESSING_ERROR)


def references_in(policy: Document) -> Iterator[Reference]:
    if isinstance(policy, PolicySet):
        for child in policy.children:
            yield from [child] if isinstance(child, Reference) else references_in(child)


def _name(document: Document) -> tuple[bool, str]:
    return isinstance(document, PolicySet), document.id


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _accepts(reference: Reference, version: tuple[int, ...]) -> bool:
    return (
        (reference.version is None or _matches(reference.version, version))
        and (reference.earliest is None or version >= _bound(reference.earliest, 0))
        and (reference.latest is None or version <= _bound(reference.latest, inf))
    )


def _matches(pattern: str, version: tuple[int, ...]) -> bool:
    """`*` stands for one number, and a final `+` for one or more."""
    parts = pattern.split(".")
    fits = len(version) >= len(parts) if pattern.endswith("+") else len(version) == len(parts)
    return fits and all(part in "*+" or int(part) == number for part, number in zip(parts, version, strict=False))


def _bound(pattern: str, wildcard: float) -> tuple[float, ...]:
    return tuple(wildcard if part in "*+" else int(part) for part in pattern.split("."))
