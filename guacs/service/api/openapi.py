"""The API's description, in OpenAPI 3.1."""

import re
from collections.abc import Iterable
from importlib.metadata import version

from guacs.protocol.wire.http_api import PREFIX, PROBLEM
from guacs.service.api.endpoint import JSON, Endpoint
from guacs.service.api.parameters import Parameter, Schema
from guacs.service.api.problems import MEANINGS
from guacs.service.api.schemas import COMPONENTS, array, named


def description(endpoints: Iterable[Endpoint]) -> Schema:
    problems = {
        str(status): {"description": meaning, "content": {PROBLEM: {"schema": named("Problem")}}}
        for status, meaning in MEANINGS.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "GUACS",
            "version": version("guacs"),
            "description": "Usage accounting. The site's policy decides which rows and fields each caller gets.",
        },
        "servers": [{"url": PREFIX}],
        # A caller may also be known by a certificate or an address.
        "security": [{"token": []}, {}],
        "paths": {each.path: {each.method.lower(): _operation(each)} for each in endpoints},
        "components": {
            "schemas": COMPONENTS,
            "responses": problems,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint) -> Schema:
    answer = {"description": endpoint.summary, "content": {endpoint.media_type: {"schema": endpoint.gives}}}
    problems = {str(status): {"$ref": f"#/components/responses/{status}"} for status in MEANINGS}
    body = {"required": True, "content": {JSON: {"schema": endpoint.takes}}}
    return {
        "operationId": "_".join([endpoint.method.lower(), *re.findall(r"\w+", endpoint.path)]),
        "summary": endpoint.summary,
        "parameters": [_parameter(each, endpoint.is_in_path(each)) for each in endpoint.parameters],
        **({"requestBody": body} if endpoint.takes else {}),
        "responses": {"200": answer, **problems},
    }


def _parameter(parameter: Parameter, is_in_path: bool) -> Schema:
    return {
        "name": parameter.name,
        "in": "path" if is_in_path else "query",
        "required": is_in_path,
        "description": parameter.meaning,
        "schema": array(parameter.schema) if parameter.repeats else parameter.schema,
    }
