"""A real Keycloak on loopback, with the realm that docs/sso.md describes. Each person's password is their name."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
import urllib3

from tests.support.needs import programs
from tests.support.site import wait_for

_INSTALLED = Path("/opt/guacs-keycloak")
_JAVA = "-Xmx320m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true"
# A local cache opens no cluster port.
_ON_LOOPBACK = "--http-host=127.0.0.1 --http-management-host=127.0.0.1 --cache=local"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Keycloak:
    """`people` have their groups. Entering only starts it, so that other set-up can go on until `wait`."""

    def __init__(self, folder, people):
        programs("java")
        if not (_INSTALLED / "installed").exists():
            pytest.skip("needs Keycloak; .ci/run installs it")
        self._home, self._people, self._port = folder, people, free_port()
        self._origin = f"http://127.0.0.1:{self._port}"
        self.url = f"{self._origin}/realms/campus"

    def __enter__(self):
        (self._home / "data" / "import").mkdir(parents=True)
        (self._home / "data" / "import" / "campus-realm.json").write_text(json.dumps(self._realm()))
        for name in ("bin", "conf", "providers"):
            shutil.copytree(_INSTALLED / name, self._home / name)
        (self._home / "lib").symlink_to(_INSTALLED / "lib")
        options = f"--http-enabled=true --http-port={self._port} --hostname={self._origin}"
        command = [self._home / "bin" / "kc.sh", *f"start --optimized --import-realm {_ON_LOOPBACK} {options}".split()]
        with (self._home / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, env={**os.environ, "JAVA_OPTS": _JAVA}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def __exit__(self, *_):
        if self._process.poll() is None:
            for process in psutil.Process(self._process.pid).children(recursive=True):
                process.kill()
            self._process.kill()
        self._process.wait()

    def wait(self):
        def is_up():
            log = (self._home / "log").read_text()
            assert self._process.poll() is None, log
            return "Listening on" in log

        wait_for(is_up, 280, "Keycloak to start")
        [java] = psutil.Process(self._process.pid).children()
        sockets = java.net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}, sockets

    def tokens(self, user, client="script"):
        form = {"grant_type": "password", "client_id": client, "username": user, "password": user, "scope": "openid"}
        return self._ask("POST", f"{self.url}/protocol/openid-connect/token", fields=form, encode_multipart=False)

    def administer(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.tokens('admin', 'admin-cli')['access_token']}"}
        return self._ask(method, f"{self._origin}/admin/realms/campus{path}", headers=headers, json=body)

    def allow_console(self, origin, client="console"):
        back = {"post.logout.redirect.uris": f"{origin}/login"}
        self.change_client(client, redirectUris=[f"{origin}/login/callback"], attributes=back)

    def change_client(self, client, **changes):
        [found] = self.administer("GET", f"/clients?clientId={client}")
        self.administer("PUT", f"/clients/{found['id']}", found | changes)

    def _ask(self, method, url, **options):
        reply = urllib3.PoolManager().request(method, url, retries=False, timeout=120, **options)
        assert reply.status < 300, reply.data
        return reply.data and reply.json()

    def _realm(self):
        users = [_user(name, groups=groups) for name, groups in self._people.items()]
        users.append(_user("admin", clientRoles={"realm-management": ["realm-admin"]}))
        pkce = {"pkce.code.challenge.method": "S256"}
        clients = [
            _client("console", "guacs", attributes=pkce),
            _client("proxied", "guacs", attributes=pkce, publicClient=False, secret="s3cret"),
            _client("script", "guacs"),
            _client("brief", "guacs", attributes={"access.token.lifespan": "1"}),
            _client("wiki", "wiki"),
            _client("guacs", "guacs"),
        ]
        quick = "hashAlgorithm(pbkdf2-sha256) and hashIterations(1)"
        realm = {"realm": "campus", "enabled": True, "revokeRefreshToken": True, "passwordPolicy": quick}
        return realm | {"groups": [{"name": "hpc-staff"}], "users": users, "clients": clients}


def _user(name, **more):
    profile = {"firstName": name, "lastName": name, "email": f"{name}@example.org", "enabled": True}
    return {"username": name, "credentials": [{"type": "password", "value": name}], **profile, **more}


def _client(name, audience, **more):
    mappers = {
        "oidc-audience-mapper": {"included.custom.audience": audience},
        "oidc-group-membership-mapper": {"claim.name": "groups", "full.path": "true"},
    }
    listed = [
        {
            "name": kind,
            "protocol": "openid-connect",
            "protocolMapper": kind,
            "config": {"access.token.claim": "true", **config},
        }
        for kind, config in mappers.items()
    ]
    return {
        "clientId": name,
        "publicClient": True,
        "directAccessGrantsEnabled": True,
        "protocolMappers": listed,
        **more,
    }
