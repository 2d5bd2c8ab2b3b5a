"""A small OpenID Connect issuer on loopback. It logs in whoever `person` is, without asking."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

CLIENT = "console"


def new_key(algorithm="ES256"):
    parameters = {"kid": secrets.token_hex(4), "alg": algorithm}
    return RSAKey.generate_key(2048, parameters) if algorithm == "RS256" else ECKey.generate_key("P-256", parameters)


class Issuer:
    """`asked` has the path of each request. While `answering` is clear, requests hang."""

    def __init__(self, algorithm="ES256"):
        self.keys = [new_key(algorithm)]
        self.person, self.lifetime, self.id_claims, self.described = "alice", 300, {}, {}
        self.asked, self.refresh_tokens, self.is_broken, self.authorization = [], {}, False, None
        self.answering = threading.Event()
        self.answering.set()
        self._codes = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"issuer": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}/campus"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def table(self, more=""):
        return access_table(self.url, more)

    def claims(self, user="alice", **changes):
        """None leaves a claim out."""
        now = time.time()
        usual = {"iss": self.url, "aud": ["guacs", "account"], "sub": f"id-{user}", "preferred_username": user}
        claims = usual | {"iat": int(now), "exp": now + self.lifetime, "jti": secrets.token_hex(8)} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, user="alice", *, key=None, header=(), **changes):
        key = key or self.keys[-1]
        header = {"alg": key.alg, "kid": key.kid, **dict(header)}
        return jwt.encode(header, self.claims(user, **changes), key, algorithms=[key.alg])

    def answer(self, path, given):
        """A status, and a JSON object or else where to go."""
        match path:
            case "/.well-known/openid-configuration":
                names = ("authorization", "token", "revocation", "end_session")
                endpoints = {f"{name}_endpoint": f"{self.url}/{name}" for name in names}
                return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys", **endpoints, **self.described}
            case "/keys":
                return 200, {"keys": [{"kty": "future"}, *(key.as_dict(private=False) for key in self.keys)]}
            case "/authorization":
                self._codes[code := secrets.token_hex(8)] = given
                return 303, f"{given['redirect_uri']}?{urlencode({'code': code, 'state': given['state']})}"
            case "/token" if (asked := self._codes.pop(given.get("code"), None)) and _is_proved(asked, given):
                return 200, self._tokens(self.person, asked["nonce"])
            case "/token" if user := self.refresh_tokens.pop(given.get("refresh_token"), None):
                return 200, self._tokens(user, None)
            case "/revocation":
                self.refresh_tokens.pop(given["token"], None)
                return 200, {}
            case "/end_session":
                return 303, given["post_logout_redirect_uri"]
        return 400, {"error": "invalid_grant"}

    def _tokens(self, user, nonce):
        self.refresh_tokens[refresh := secrets.token_hex(8)] = user
        identity = self.token(user, **{"aud": CLIENT, "nonce": nonce, **self.id_claims})
        tokens = {"access_token": self.token(user), "id_token": identity, "refresh_token": refresh}
        return tokens | {"token_type": "Bearer", "expires_in": self.lifetime}


def access_table(url, more=""):
    roles = 'roles = ["Researcher"]\ngroup_roles = { hpc-staff = ["Operator"] }'
    return f'[[access.oidc]]\nissuer = "{url}"\naudience = "guacs"\n{roles}\n{more}'


def encoded(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().rstrip("=")


def _is_proved(asked, given):
    challenge = encoded(hashlib.sha256(given["code_verifier"].encode()).digest())
    is_same = asked["redirect_uri"] == given["redirect_uri"]
    return is_same and (asked["code_challenge_method"], asked["code_challenge"]) == ("S256", challenge)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.removeprefix("/campus").partition("?")
        given = dict(parse_qsl(query or self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        self.issuer.asked.append(path)
        self.issuer.authorization = self.headers.get("Authorization") or self.issuer.authorization
        self.issuer.answering.wait()
        status, answer = (503, {}) if self.issuer.is_broken else self.issuer.answer(path, given)
        self.send_response(status)
        self.send_header(*(("Location", answer) if status == 303 else ("Content-Type", "application/json")))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
