"""What the modules written by `rejoinder import` stand on. Only `connect` needs the `mcp` package."""

from rejoinder_compiler.values.api import Omittable

from .client import Server, connect
from .content import (
    AudioContent,
    Content,
    EmbeddedResource,
    ImageContent,
    Resource,
    ResourceLink,
    TextContent,
)
from .models import ImportedModel
from .tools import ImportedTools, forwarded

__all__ = [
    "AudioContent",
    "Content",
    "EmbeddedResource",
    "ImageContent",
    "ImportedModel",
    "ImportedTools",
    "Omittable",
    "Resource",
    "ResourceLink",
    "Server",
    "TextContent",
    "connect",
    "forwarded",
]
