"""Let policies that say the same thing run the same compiled code.

A thousand roles repeat a few targets and conditions. With a copy for each, a decision finds none of its own in the
CPU's cache, and takes twice as long.
"""

from collections.abc import Hashable
from dataclasses import fields

from authz import model
from authz._evaluation import Evaluation, IndeterminateError, Test
from authz._targets import can_fail


class SharedTests:
    """Each method is given a part and its own compiled test, and returns the test to run."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Test] = {}

    def target(self, target: model.Target, xacml_version: str, own: Test) -> Test:
        if can_fail(target):
            return own  # its errors name its own lines
        return self._first.setdefault((xacml_version, _wording(target)), own)

    def condition(self, condition: model.Expression, own: Test) -> Test:
        if any(isinstance(each, model.VariableReference) for each in model.walk(condition)):
            return own  # the same name means something else in another policy
        first = self._first.setdefault(_wording(condition), own)

        def test(evaluation: Evaluation) -> bool:
            try:
                return first(evaluation)
            except IndeterminateError:
                return own(evaluation)  # fails alike, and names its own lines

        return own if first is own else test


def _wording(part: object) -> Hashable:
    """What a part says, whichever file and line it stands on."""
    if isinstance(part, model.Node):
        return type(part), *[_wording(getattr(part, each.name)) for each in fields(part) if each.name != "source"]
    return tuple(map(_wording, part)) if isinstance(part, tuple) else part
