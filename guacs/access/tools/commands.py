"""`guacs policy`: the tools of a policy's author."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from authz.commands import decide, serve
from guacs.protocol.errors import GuacsError, quoted, suggestion
from guacs.runtime.options import EXISTING_FILE, output_option, site_option

if TYPE_CHECKING:
    from guacs.access.callers.caller import Caller

_POLICIES = click.Path(exists=True, path_type=Path)


@click.group(commands=[decide, serve])
def policy() -> None:
    """Check, explain, compare, test and upgrade disclosure policies."""


@policy.command()
@click.argument("path", type=_POLICIES, required=False)
@site_option
def check(path: Path | None, site_folder: Path) -> None:
    """Report what is wrong with policies, by file and line. Warnings alone leave the exit status 0.

    PATH is a site, a folder of policies, or one file, which is taken as if it were copied into the site's policies.
    """
    from guacs.access.checks import roles_in
    from guacs.access.tools import review
    from guacs.access.tools.drafts import Draft

    draft = Draft(path, site_folder)
    engine, callers = draft.load(), draft.callers()
    for warning in review.warnings(engine, callers, draft.folder):
        click.echo(f"{warning.source}: warning: {warning.cause}")
    if errors := review.errors(engine, callers, draft.folder):
        raise GuacsError("\n".join(["the policies have faults:", *map(str, errors)]))
    click.echo(f"No faults. Files: {len(engine.documents)}. Roles: {', '.join(roles_in(engine))}.", err=True)


@policy.command()
@click.argument("name", metavar="CALLER")
@click.option("--rows", type=click.IntRange(min=1), metavar="N", help="Also the latest N records, as it gets them.")
@click.option("--policies", "path", type=_POLICIES, help="Try this folder or file instead of what is in force.")
@site_option
@output_option()
def explain(name: str, rows: int | None, path: Path | None, site_folder: Path, to: str) -> None:
    """Show what a caller can do and see, and the rule behind each answer.

    CALLER may also be a role, or `anonymous`. With --rows, csv and json give the records alone.
    """
    from contextlib import closing

    from guacs.access.blanket_rules import decided
    from guacs.access.checks import roles_in
    from guacs.access.deciders import decider_for
    from guacs.access.gate import view_from
    from guacs.access.grants import EVERY_ASK
    from guacs.access.settings import AccessSettings
    from guacs.access.tools import explanation
    from guacs.access.tools.drafts import Draft
    from guacs.protocol.events import JOB_HISTORY
    from guacs.protocol.view import Action
    from guacs.site import Site
    from guacs.store.history import runs
    from guacs.store.plans.scope import Scope
    from guacs.tabular.output import write_records, write_rows

    with Site(site_folder) as site:
        settings = site.settings("access", AccessSettings)
        engine = None if settings.decision_point and not path else Draft(path, site_folder).load()
        caller = _caller_or_role(name, Draft(None, site_folder).callers(), list(roles_in(engine)) if engine else [])
        if engine:
            results = explanation.results_for(engine, caller)
        else:
            with closing(decider_for(site.policies, settings)) as remote:
                results = decided(lambda asks: remote.decide(caller, asks), EVERY_ASK)
        if to == "table" or not rows:
            lines = sorted(explanation.explain(results, engine), key=lambda line: not line.allowed)
            write_rows(explanation.COLUMNS, lines, to)
        if rows:
            ask = (Action.READ, JOB_HISTORY)
            view = view_from(explanation.honoured(results[EVERY_ASK.index(ask)], ask), caller, site.database)
            if to == "table":
                click.echo()
            write_records(runs.records(site.database, Scope(view), newest_first=True, limit=rows), to)


def _caller_or_role(name: str, callers: "list[Caller]", roles: list[str]) -> "Caller":
    from guacs.access.callers.caller import Caller
    from guacs.access.checks import holder_of

    known = {role: holder_of(role) for role in roles} | {each.name: each for each in (Caller(), *callers)}
    if name not in known:
        raise GuacsError(f"there is no caller or role {quoted(name)}; {suggestion(name, known)}")
    return known[name]


@policy.command()
@click.argument("old", type=_POLICIES)
@click.argument("new", type=_POLICIES)
@site_option
@output_option()
def diff(old: Path, new: Path, site_folder: Path, to: str) -> None:
    """Show who gains and who loses what: each role, and each caller of the site.

    OLD and NEW are each a site, a folder of policies, or one file laid over the site's policies.
    """
    from guacs.access.tools.differences import COLUMNS, differences
    from guacs.access.tools.drafts import Draft
    from guacs.tabular.output import write_rows

    before = Draft(old, site_folder)
    after = Draft(new, before.site_folder or site_folder)
    found = list(differences(before.load(), after.load(), after.callers()))
    if found or to != "table":
        write_rows(COLUMNS, found, to)
    if not found:
        click.echo("Nobody gains or loses anything.", err=True)


@policy.command()
@click.argument("path", type=_POLICIES, required=False)
@click.option("--expectations", type=EXISTING_FILE, help="Instead of expectations.toml beside the policies.")
@site_option
def test(path: Path | None, expectations: Path | None, site_folder: Path) -> None:
    """Hold policies against the expectations that are kept beside them. PATH is as for `check`."""
    from guacs.access.tools.drafts import Draft
    from guacs.access.tools.expectations import EXPECTATIONS_FILE, run_expectations

    draft = Draft(path, site_folder)
    outcomes = list(run_expectations(expectations or draft.folder / EXPECTATIONS_FILE, draft.load(), draft.callers()))
    for outcome in outcomes:
        for failure in outcome.failures:
            click.echo(f"{outcome.place}: {outcome.who} {failure}")
    if failed := sum(bool(outcome.failures) for outcome in outcomes):
        raise GuacsError(f"{failed} of {len(outcomes)} expectations failed")
    click.echo(f"{len(outcomes)} of {len(outcomes)} expectations hold.", err=True)


@policy.command()
@click.argument("path", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False)
@click.option("--without", metavar="ROLE", multiple=True, help="Add nothing for this role.")
@click.option("--yes", is_flag=True, help="Do it. Without this there is only a preview.")
@site_option
@output_option()
def upgrade(path: Path | None, without: tuple[str, ...], yes: bool, site_folder: Path, to: str) -> None:
    """Show, and with --yes add, the roles and grants that newer releases ship. No policy file of yours is changed.

    PATH is a site, or a folder of policies such as a remote decision point's.
    """
    from guacs.access.settings import AccessSettings
    from guacs.access.tools import upgrading
    from guacs.access.tools.differences import COLUMNS, differences
    from guacs.access.tools.drafts import Draft
    from guacs.site import Site
    from guacs.store import audit
    from guacs.tabular.output import write_rows

    draft = Draft(path, site_folder)
    site = Site(draft.site_folder) if draft.site_folder else None
    if site and not path and site.settings("access", AccessSettings).decision_point:
        raise GuacsError("this site's decision point is remote; give the folder of its policies as PATH")
    before = draft.load()
    plan = upgrading.plan(draft.folder, before, without)
    if plan.files or to != "table":
        write_rows(COLUMNS, differences(before, upgrading.tried(draft.folder, plan), draft.callers()), to)
    for note in plan.notes:
        click.echo(note, err=True)
    if yes and site and plan.files:
        with site, site.database.write() as connection:
            audit.record_command(connection, "policy upgrade", "; ".join(plan.added))
            upgrading.carry_out(draft.folder, plan)
    elif yes:
        upgrading.carry_out(draft.folder, plan)
    if not plan.files:
        click.echo("There is nothing to add.", err=True)
    else:
        what = f"{', '.join(plan.files)} to {draft.folder}"
        click.echo(f"Added {what}." if yes else f"This would add {what}. Add --yes to do it.", err=True)


@policy.command("add-role")
@click.argument("role")
@click.option("--fields", metavar="FIELD,...", multiple=True, required=True, help="What it sees, or * for all.")
@click.option("--read", metavar="PROPERTY,...", multiple=True, default=["JobHistory"], show_default=True)
@click.option("--subscribe", metavar="TOPIC,...", multiple=True, help="The topics that it may follow.")
@click.option("--pseudonyms", metavar="FIELD,...", multiple=True, help="Those of the fields to disguise.")
@click.option("--rows", metavar="TEST", multiple=True, help='A row test, such as "GridId ends-with @example.org".')
@site_option
def add_role(
    role: str,
    fields: tuple[str, ...],
    read: tuple[str, ...],
    subscribe: tuple[str, ...],
    pseudonyms: tuple[str, ...],
    rows: tuple[str, ...],
    site_folder: Path,
) -> None:
    """Write a new role into the site's policies, and print the file's path."""
    from guacs.access.checks import load_policies, roles_in
    from guacs.access.grants import check_suits, make_grant, property_list
    from guacs.access.tools import review
    from guacs.access.tools.authoring import role_policy
    from guacs.protocol.view import Action
    from guacs.site import Site
    from guacs.store import audit

    if not re.fullmatch(r"[^\W_][\w.-]{0,63}", role):
        raise GuacsError(f"a role's name is up to 64 letters, digits, dots and hyphens, unlike {quoted(role)}")
    grant = make_grant(fields, pseudonyms, rows)
    typed = {Action.READ: read, Action.SUBSCRIBE: subscribe}
    properties = {action: property_list(" ".join(texts), action) for action, texts in typed.items()}
    if not any(properties.values()):
        raise GuacsError("this role gives nothing; name a property with --read or a topic with --subscribe")
    for action, listed in properties.items():
        for name in listed:
            check_suits(grant, (action, name))
    folder = Site(site_folder).policies
    for other, source in roles_in(load_policies(folder)).items():
        if other.casefold() == role.casefold():
            raise GuacsError(f"the role {other} is in {source} already; edit it there")
    file = folder / f"{role.lower()}.xml"
    with file.open("x", encoding="utf-8") as written:
        written.write(role_policy(role, properties, grant))
    with Site(site_folder) as site, site.database.write() as connection:
        audit.record_command(connection, "policy add-role", f"{role}; fields: {' '.join(fields)}")
    for warning in review.warnings(load_policies(file), [], folder):
        click.echo(f"Warning: {warning}", err=True)
    click.echo(file)
