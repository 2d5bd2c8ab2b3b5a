"""Load policy files and decide on requests, in this process."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from authz import names
from authz._compiler import compile_roots
from authz._evaluation import Evaluation
from authz._policy_reader import read_policy
from authz._repository import Repository
from authz.context import Request, Result
from authz.errors import PolicyError, Problem, Source
from authz.model import Policy, PolicySet, Reference

_SUFFIXES = (".xml", ".xacml")
_EDITORS_PREFIXES = (".", "#", "~")


class Engine:
    """Compiled policies, made by `load`. It never changes, and threads may share it."""

    def __init__(self, repository: Repository, roots: Sequence[Policy | PolicySet], combine: str) -> None:
        self.documents: tuple[Policy | PolicySet, ...] = repository.documents
        self.roots: tuple[Policy | PolicySet, ...] = tuple(roots)
        self._repository = repository
        self._evaluate = compile_roots(repository, roots, combine)

    def decide(self, request: Request) -> Result:
        evaluation = Evaluation(request)
        return evaluation.result(self._evaluate(evaluation))

    def decide_all(self, requests: Iterable[Request]) -> Sequence[Result]:
        return [self.decide(request) for request in requests]

    def resolve(self, reference: Reference) -> Policy | PolicySet | None:
        """The latest version that the reference accepts."""
        return self._repository.resolve(reference)


def load(
    *paths: Path | str,
    combine: str | None = None,
    references: Iterable[Path | str] = (),
    on_unresolved: Callable[[Problem], None] | None = None,
) -> Engine:
    """Read, check and compile policy files and folders, or raise `PolicyError` with every problem found.

    The roots are the policies in `paths` that nothing refers to. There must be one, unless `combine` names the
    policy-combining algorithm for them, such as `names.DENY_OVERRIDES`. Policies in `references` are never roots.

    With `on_unresolved`, a missing policy or a broken file of `references` is passed to it instead of being refused,
    and a decision that reaches the reference is Indeterminate.
    """
    problems: list[Problem] = []
    candidates = _read_all(paths, problems.append)
    others = _read_all(references, on_unresolved or problems.append)
    if on_unresolved:
        others = [each for each in others if _compiles_alone(each, on_unresolved)]
    repository = Repository(candidates, others, on_unresolved, complete=not problems)
    roots = repository.unreferenced(candidates)
    try:
        engine = Engine(repository, roots, combine or names.ONLY_ONE_APPLICABLE)
    except PolicyError as error:
        raise PolicyError([*problems, *error.problems]) from None
    if problems:
        raise PolicyError(problems)
    if combine is None and len(roots) != 1:
        raise PolicyError([_no_single_root(paths, roots)])
    return engine


def policy_files(folder: Path | str) -> list[Path]:
    """The policy files directly in a folder, by name, without editors' temporary and backup files."""
    paths = sorted(Path(folder).iterdir(), key=lambda path: path.name)
    return [each for each in paths if each.name.lower().endswith(_SUFFIXES) and each.name[0] not in _EDITORS_PREFIXES]


def _read_all(paths: Iterable[Path | str], report: Callable[[Problem], None]) -> list[Policy | PolicySet]:
    files: list[Path] = []
    for path in map(Path, paths):
        try:
            files += policy_files(path) if path.is_dir() else [path]
        except OSError as error:
            report(Problem(Source(path), f"cannot be listed: {error.strerror}"))
    documents = []
    for file in dict.fromkeys(files):
        try:
            documents.append(read_policy(file))
        except PolicyError as error:
            for problem in error.problems:
                report(problem)
    return documents


def _compiles_alone(document: Policy | PolicySet, report: Callable[[Problem], None]) -> bool:
    try:
        compile_roots(Repository([document], [], None, complete=False), [document], names.ONLY_ONE_APPLICABLE)
    except PolicyError as error:
        for problem in error.problems:
            report(problem)
        return False
    return True


def _no_single_root(paths: Sequence[Path | str], roots: Sequence[Policy | PolicySet]) -> Problem:
    if not roots:
        return Problem(Source(Path(*paths[:1])), "holds no root policy")
    listed = ", ".join(root.source.file.name for root in roots)
    cause = f"there are several root policies ({listed}); refer to them from one policy set, or say how to combine them"
    return Problem(roots[-1].source, cause)
