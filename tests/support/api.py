"""A site's HTTP API, as any program would call it."""

import json
from decimal import Decimal
from urllib.parse import urlencode

import urllib3

from guacs.protocol.record import FIELD, Record
from guacs.tabular.record_json import records_json, rows_json


def exact(text):
    return json.loads(text, parse_float=Decimal)


def printed(records):
    """As `--to json` has them."""
    return [exact(line) for line in records_json(records)]


def events_body(events, **options):
    rows = ((each.topic.value, *each.record) for each in events)
    members = [f'"events": [{",".join(rows_json(["Topic", *FIELD], rows))}]']
    members += [f'"{name}": {json.dumps(value)}' for name, value in options.items()]
    return f"{{{', '.join(members)}}}".encode()


class Api:
    def __init__(self, site, role="Administrator", token=None):
        """With no role and no token, it is an unknown caller."""
        self.url = f"http://127.0.0.1:{site.port}/api/v1"
        token = token or (role and site.token(role))
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(retries=False, timeout=120)

    def request(self, path, parameters=None, method="GET", **options):
        query = f"?{urlencode(parameters, doseq=True)}" if parameters else ""
        return self._pool.request(method, f"{self.url}{path}{query}", headers=self.headers, **options)

    def post(self, body):
        return self.request("/events", method="POST", body=body if isinstance(body, bytes) else json.dumps(body))

    def get(self, path, **parameters):
        return answer(self.request(path, parameters))

    def publish(self, events, **options):
        return answer(self.post(events_body(events, **options)))

    def pages(self, **parameters):
        page = {"next": ""}
        while page["next"] is not None:
            page = self.get("/jobs", **parameters, cursor=page["next"])
            yield page["jobs"]

    def frame(self, **parameters):
        reply = self.request("/jobs.parquet", parameters)
        assert reply.status == 200, reply.data
        return frame_of(reply.data)


def frame_of(parquet):
    import polars  # which takes a while, and starts threads

    return polars.read_parquet(parquet)


def records_in(parquet):
    frame = frame_of(parquet) if isinstance(parquet, bytes) else parquet
    return [Record._make(map(row.get, FIELD)) for row in frame.iter_rows(named=True)]


def answer(reply):
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/json"), reply.data
    return exact(reply.data)


def problem(reply, status):
    assert (reply.status, reply.headers["Content-Type"]) == (status, "application/problem+json"), reply.data
    assert reply.json()["status"] == status
    return reply.json()
