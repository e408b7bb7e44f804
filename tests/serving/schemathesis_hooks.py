"""OpenAPI 3.1 does not say what a stream's schema describes. Ours is of each event's data, as client
generators read it, so schemathesis must check that, and not the `event:` and `data:` fields around it.
"""

import json

import schemathesis


@schemathesis.deserializer("text/event-stream")
def data_of_each_event(context, response):
    lines = response.content.decode().splitlines()
    return [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data: {")]
