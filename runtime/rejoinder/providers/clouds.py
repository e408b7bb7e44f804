"""The addresses of the clouds, from the variables that their own SDKs read."""

import os
import re

from ..model import ModelError

_LABEL = r"[A-Za-z0-9-]+"
_PROJECT = r"[A-Za-z0-9][A-Za-z0-9_.:-]*"
_LOCATION_VARIABLES = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")


def foundry_url() -> str | None:
    resource = _read(_LABEL, "ANTHROPIC_FOUNDRY_RESOURCE")
    return resource and f"https://{resource}.services.ai.azure.com/anthropic"


def bedrock_url(path: str) -> str | None:
    region = _read(_LABEL, "AWS_REGION", "AWS_DEFAULT_REGION")
    return region and f"https://bedrock-mantle.{region}.api.aws{path}"


def vertex_url(publisher: str) -> str | None:
    location = _for_vertex(publisher, _LABEL, _LOCATION_VARIABLES)
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return location and f"https://{location}-aiplatform.googleapis.com"


def vertex_path(publisher: str) -> str:
    project = _for_vertex(publisher, _PROJECT, _PROJECT_VARIABLES)
    location = _for_vertex(publisher, _LABEL, _LOCATION_VARIABLES)
    if not (project and location):
        raise ModelError(
            "connection", "Vertex AI has no address. Set GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION."
        )
    path = f"/projects/{project}/locations/{location}/publishers/{publisher}"
    return f"{path}/v1" if publisher == "openai" else path


def _for_vertex(publisher: str, form: str, variables: tuple[str, str]) -> str | None:
    """Claude is often in another region than Gemini, so its SDK's own variables come first for it."""
    return _read(form, *(reversed(variables) if publisher == "anthropic" else variables))


def _read(form: str, *variables: str) -> str | None:
    """The value becomes part of a URL, where any other character could send the token to another host."""
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            if not re.fullmatch(form, value):
                raise ModelError("connection", f"{variable} must be a plain name, not a URL or a path.")
            return value
    return None
