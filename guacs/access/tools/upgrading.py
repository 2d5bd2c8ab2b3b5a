"""Bring the roles and grants that newer releases ship to a site's policies, as new files beside the site's own."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from lxml import etree

from authz.context import Decision
from authz.engine import Engine, policy_files
from guacs.access.checks import holder_of, load_policies, roles_in
from guacs.access.grants import EVERY_ASK, Ask, request_for
from guacs.access.tools.authoring import limited_policy
from guacs.access.tools.explanation import granted
from guacs.protocol.errors import GuacsError, quoted, suggestion
from guacs.protocol.view import Action
from guacs.runtime.toml_file import Text, TomlFile, located

ADDITIONS_FILE = "additions.toml"
SHIPPED = Path(str(files("guacs.policies")))


@dataclass(frozen=True)
class _Additions:
    added: tuple[Text, ...]


@dataclass
class Plan:
    """`added` and `settled` are lines of the list of additions. The settled ones are not offered again."""

    files: dict[str, str] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    settled: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def pending(folder: Path) -> list[str]:
    """The shipped additions that these policies have never had."""
    had = _additions(folder)
    return [each for each in _additions(SHIPPED) if each not in had]


def plan(folder: Path, engine: Engine, without: Collection[str] = ()) -> Plan:
    """`engine` holds the folder's policies."""
    shipped, new, result = load_policies(SHIPPED), pending(folder), Plan()
    roles = roles_in(shipped)
    for role in without:
        if role not in roles:
            raise GuacsError(f"{quoted(role)} is not a shipped role; {suggestion(role, roles)}")
    for role in (each for each in roles if each not in without):
        lines = [each for each in new if each.split()[0] == role]
        if role in lines:
            _plan_role(result, folder, engine, role, lines)
        elif role in roles_in(engine):
            _plan_grants(result, folder, engine, shipped, role, lines)
        else:
            result.notes.append(f"The role {role} was removed here, and stays out.")
    return result


def tried(folder: Path, planned: Plan) -> Engine:
    """The policies as they would be. Raises if a service would refuse them."""
    with TemporaryDirectory() as scratch:
        for name, text in planned.files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        return load_policies(*policy_files(folder), *policy_files(scratch))


def carry_out(folder: Path, planned: Plan) -> None:
    """All is written before anything is moved into place, since half a role would keep a service from starting."""
    if not planned.settled:
        return
    heading = (SHIPPED / ADDITIONS_FILE).read_text(encoding="utf-8").partition("added = [")[0]
    lines = "".join(f"    {json.dumps(each)},\n" for each in (*_additions(folder), *planned.settled))
    texts = {**planned.files, ADDITIONS_FILE: f"{heading}added = [\n{lines}]\n"}
    with TemporaryDirectory(dir=folder, prefix=".upgrading-") as scratch:
        for name, text in texts.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        for name in texts:
            Path(scratch, name).replace(folder / name)


def _plan_role(result: Plan, folder: Path, engine: Engine, role: str, lines: list[str]) -> None:
    names = [f"{role.lower()}.{part}.xml" for part in ("role", "permissions")]
    texts = {name: (SHIPPED / name).read_text(encoding="utf-8") for name in names}
    present = [name for name in names if (folder / name).exists()]
    if present == names and all((folder / name).read_bytes() == (SHIPPED / name).read_bytes() for name in names):
        result.settled += lines
    elif present or role.casefold() in map(str.casefold, roles_in(engine)):
        result.notes.append(f"This site has a role {role} of its own, which stays. Rename it to get the shipped one.")
    else:
        result.files.update(texts)
        result.added.append(role)
        result.settled += lines


def _plan_grants(result: Plan, folder: Path, engine: Engine, shipped: Engine, role: str, lines: list[str]) -> None:
    holder = holder_of(role)
    ours, theirs = granted(shipped, holder), granted(engine, holder)
    new: dict[Ask, str] = {(Action(line.split()[1]), line.split()[2]): line for line in lines}
    lacking = [ask for ask in EVERY_ASK if ours[ask] and not theirs[ask]]
    # A Deny, or a rule that permits with no grant, is the site's own word on the matter.
    wanted = [
        ask
        for ask in lacking
        if ask in new and engine.decide(request_for(holder, ask)).decision is Decision.NOT_APPLICABLE
    ]
    result.settled += lines
    if withheld := [" ".join(ask) for ask in lacking if ask not in wanted]:
        result.notes.append(f"{role} may not {', '.join(withheld)} here, and that stays so.")
    if not wanted:
        return
    if any(ours[ask] != theirs[ask] for ask in EVERY_ASK if ask not in wanted):
        result.notes.append(
            f"{role} was edited here, and its new grants lack those edits; --without {role} skips them."
        )
    label = next(f"added-{n}" for n in count(1) if not (folder / f"{role.lower()}.added-{n}.xml").exists())
    documents = {each.id: each.source.file for each in shipped.documents}
    permissions = _whole(f"urn:guacs:permissions:{role}", documents)
    for number, element in enumerate(permissions.iter("{*}PolicySet", "{*}Policy"), 1):
        attribute = f"{etree.QName(element).localname}Id"
        element.set(attribute, f"urn:guacs:{label}:{role}:{number}")
    text = etree.tostring(permissions, encoding="unicode")
    result.files[f"{role.lower()}.{label}.xml"] = limited_policy(f"urn:guacs:{label}:{role}", role, wanted, text)
    result.added += [new[ask] for ask in wanted]


def _whole(policy_id: str, documents: Mapping[str, Path]) -> etree._Element:
    """A shipped policy set with those that it refers to written in, as the site's may be older or edited."""
    root = etree.fromstring(documents[policy_id].read_bytes())
    for reference in root.findall("{*}PolicySetIdReference"):
        root.replace(reference, _whole((reference.text or "").strip(), documents))
    return root


def _additions(folder: Path) -> tuple[str, ...]:
    file = folder / ADDITIONS_FILE
    if not file.exists():
        return ()  # as 0.1.0 left it
    toml = TomlFile(file, "format", 1)
    with located(file):
        return toml.read(_Additions).added
