"""Small OpenAPI documents, and a server on loopback that keeps each request as it arrived."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from importer.importing import script

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def document(paths, **schemas):
    about = {"title": "Test", "version": "1"}
    return {"openapi": "3.0.3", "info": about, "paths": paths, "components": {"schemas": schemas}}


def one(route="GET /things", *parameters, schemas=(), **operation):
    """A document with one operation, called `act`."""
    method, path = route.split()
    operation = {"operationId": "act", "parameters": parameters, **operation}
    return document({path: {method.lower(): operation}}, **dict(schemas))


def parameter(place, name, schema=TEXT, **more):
    return {"in": place, "name": name, "schema": schema, **more}


def content(schema, kind="application/json", **more):
    return {"content": {kind: {"schema": schema, **more}}, "required": True}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@asynccontextmanager
async def serving(reply=None):
    """Yields the URL and the requests so far. `reply` holds a response's keywords, or is a handler."""
    seen = []

    async def handle(request):
        body = await request.read()
        seen.append(SimpleNamespace(target=request.raw_path, headers=request.headers, body=body))
        return await reply(request) if callable(reply) else web.Response(**reply or {"text": "ok"})

    async with RawTestServer(handle, host="127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.port}", seen


async def act(module, arguments=None, reply=None, *, base="", **fields):
    """The outcome of one call by a model, and the requests that it made."""
    async with serving(reply) as (url, seen):
        agent = module.Tools(model=script(("act", arguments or {})), base_url=url + base, **fields)
        return await agent.run("go"), seen
