"""`guacs policy decide` and `guacs policy serve`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from authz import names

if TYPE_CHECKING:
    import socket

    from authz.context import Request
    from authz.engine import Engine
    from authz.errors import Problem

_ALGORITHMS = {
    "deny-overrides": names.DENY_OVERRIDES,
    "permit-overrides": names.PERMIT_OVERRIDES,
    "first-applicable": names.FIRST_APPLICABLE,
    "only-one-applicable": names.ONLY_ONE_APPLICABLE,
}
_CATEGORIES = {
    "subject": names.SUBJECT,
    "resource": names.RESOURCE,
    "action": names.ACTION,
    "environment": names.ENVIRONMENT,
}
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("request", type=_FILE)
@click.argument("policies", metavar="POLICY...", type=_FILE_OR_FOLDER, nargs=-1, required=True)
@click.option("--ref", "references", metavar="POLICY", type=_FILE_OR_FOLDER, multiple=True, help="A referenced policy.")
@click.option(
    "--combine",
    type=click.Choice(list(_ALGORITHMS)),
    help="How several root policies combine.  [default: deny-overrides for a folder, only-one-applicable for files]",
)
@click.option(
    "--attribute",
    "attributes",
    metavar="CATEGORY ID TEXT",
    type=(str, str, str),
    multiple=True,
    help="Add a string attribute to the request. CATEGORY is subject, resource, action, environment or a URI.",
)
def decide(
    request: Path,
    policies: tuple[Path, ...],
    references: tuple[Path, ...],
    combine: str | None,
    attributes: tuple[tuple[str, str, str], ...],
) -> None:
    """Print the XACML Response to REQUEST, in the request's version.

    POLICY is a file or a folder. If the policy is refused, or REQUEST is no XACML request, the Response is
    Indeterminate and the exit status is 1. Any other Response has exit status 0.
    """
    from authz._context_xml import Question, read_question, write_response
    from authz._xml import XmlError, read_bytes
    from authz.context import Decision, Result
    from authz.errors import PolicyError

    question = Question("3.0")
    try:
        question = read_question(read_bytes(request))
        engine = _load(policies, references, combine)
    except (XmlError, PolicyError) as error:
        if isinstance(error, PolicyError):
            status, message = error.problems[0].status, str(error)
        else:
            status, message = names.SYNTAX_ERROR, f"{request}: {error}"
        click.echo(write_response([Result(Decision.INDETERMINATE, status, message)], question.version), nl=False)
        raise click.ClickException(message) from None
    if question.refusal:
        click.echo(f"Warning: {request}: {question.refusal.message}", err=True)
    question = question._replace(requests=[_with_attributes(each, attributes) for each in question.requests])
    click.echo(question.answer(engine), nl=False)


def _load(policies: tuple[Path, ...], references: tuple[Path, ...], combine: str | None) -> "Engine":
    from authz._repository import references_in
    from authz.engine import load

    default = "deny-overrides" if any(path.is_dir() for path in policies) else "only-one-applicable"
    algorithm = _ALGORITHMS[combine or default]
    engine = load(*policies, combine=algorithm, references=references, on_unresolved=_warn)
    if references and not any(any(references_in(root)) for root in engine.roots):
        # Nothing can reach the other files, so they can only be meant as a repository of initial policies.
        click.echo("Warning: POLICY has no references, so each --ref counts as another root policy", err=True)
        return load(*policies, *references, combine=algorithm, on_unresolved=_warn)
    return engine


def _warn(problem: "Problem") -> None:
    click.echo(f"Warning: {problem}", err=True)


def _with_attributes(request: "Request", attributes: tuple[tuple[str, str, str], ...]) -> "Request":
    from dataclasses import replace

    from authz.context import Attribute, Value

    added = (
        Attribute(_CATEGORIES.get(category, category), attribute_id, (Value(names.STRING, text),))
        for category, attribute_id, text in attributes
    )
    return replace(request, attributes=(*request.attributes, *added))


@click.command()
@click.argument("policies", type=_FILE_OR_FOLDER)
@click.option(
    "--tokens",
    "token_file",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="A file with a bearer token, or sha256:DIGEST, on each line. If missing, it is made with one new token.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8081, show_default=True, help="0 takes a free port.")
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate.")
@click.option("--tls-key", type=_FILE, help="The certificate's key, if it is in another file.")
@click.option("--allow-plain-http", is_flag=True, help="Serve without TLS beyond loopback.")
@click.option(
    "--combine",
    type=click.Choice(list(_ALGORITHMS)),
    default="deny-overrides",
    show_default=True,
    help="How several root policies combine.",
)
def serve(
    policies: Path,
    token_file: Path,
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    allow_plain_http: bool,
    combine: str,
) -> None:
    """Run the decision point alone, by the XACML REST profile.

    POLICIES is a folder or a file. Saved edits take effect without a restart.
    """
    import logging

    import uvicorn

    from authz._service import Tokens, application
    from authz.errors import PolicyError
    from authz.watch import WatchedPolicies

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with _listen(host, port, anywhere=bool(tls_cert) or allow_plain_http) as listener:
        try:
            watched = WatchedPolicies(policies, combine=_ALGORITHMS[combine])
            if not token_file.exists():
                _make_token_file(token_file)
            service = application(watched, Tokens(token_file))
        except (PolicyError, ValueError) as error:
            raise click.ClickException(str(error)) from None
        config = uvicorn.Config(
            service,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        try:
            config.load()
        except OSError as error:
            raise click.ClickException(f"{tls_cert} and its key must be a matching pair in PEM form: {error}") from None
        authority = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        click.echo(f"Deciding at {'https' if tls_cert else 'http'}://{authority}/pdp")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int, *, anywhere: bool) -> "socket.socket":
    import socket
    from ipaddress import ip_address

    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not anywhere and not ip_address(address[0]).is_loopback:
            raise click.ClickException(
                f"plain HTTP on {host} would show tokens to the network; give --tls-cert, or --allow-plain-http"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise click.ClickException(f"cannot listen on {host} port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an acknowledgement
    return listener


def _make_token_file(file: Path) -> None:
    import secrets

    try:
        file.touch(mode=0o600, exist_ok=False)
        file.write_text(secrets.token_urlsafe(32) + "\n")
    except OSError as error:
        raise click.ClickException(f"{file} cannot be made: {error.strerror}") from None
    click.echo(f"Wrote a new token to {file}", err=True)
