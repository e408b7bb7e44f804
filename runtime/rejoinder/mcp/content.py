"""The result of a tool that declares no output schema."""

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from pydantic_core import from_json, to_json

from ..messages import Media


def _absent(value: Any) -> bool:
    return value is None


_OptionalText = Annotated[str | None, Field(exclude_if=_absent)]


class _Wire(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class TextContent(_Wire):
    type: Literal["text"]
    text: str


class ImageContent(_Wire):
    type: Literal["image"]
    data: str = Field(description="Base64.")
    mime_type: str


class AudioContent(_Wire):
    type: Literal["audio"]
    data: str = Field(description="Base64.")
    mime_type: str


class ResourceLink(_Wire):
    type: Literal["resource_link"]
    uri: str
    name: str
    title: _OptionalText = None
    description: _OptionalText = None
    mime_type: _OptionalText = None
    size: Annotated[int | None, Field(exclude_if=_absent)] = None


class Resource(_Wire):
    """Holds `text`, or `blob` in base64."""

    uri: str
    mime_type: _OptionalText = None
    text: _OptionalText = None
    blob: _OptionalText = None


class EmbeddedResource(_Wire):
    type: Literal["resource"]
    resource: Resource


Block = Annotated[
    TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource, Field(discriminator="type")
]


class Content(_Wire):
    """What an MCP tool returned."""

    content: list[Block] = []
    structured_content: Annotated[Any, Field(exclude_if=_absent)] = None

    @property
    def text(self) -> str:
        """The text blocks, one after another."""
        return "\n".join(block.text for block in self.content if isinstance(block, TextContent))

    def __rejoinder_text__(self) -> str:
        """What the model is told. Structured content that only repeats the text is left out."""
        lines = [*map(_describe, self.content)]
        if self.structured_content is not None and not _repeats(self.text, self.structured_content):
            lines.append(to_json(self.structured_content).decode())
        return "\n".join(lines) or "Done; the tool returned nothing."

    def __rejoinder_media__(self) -> tuple[Media, ...]:
        """What the model is shown."""
        return tuple(filter(None, map(_media_of, self.content)))


def _describe(block: Block) -> str:
    if isinstance(block, TextContent):
        return block.text
    # A model can make nothing of base64, and would pay for every character.
    return block.model_dump_json(exclude={"data": True, "resource": {"blob"}})


def _media_of(block: Block) -> Media | None:
    if isinstance(block, ImageContent):
        media_type, data = block.mime_type, block.data
    elif isinstance(block, EmbeddedResource) and block.resource.blob and block.resource.mime_type:
        media_type, data = block.resource.mime_type, block.resource.blob
    else:
        return None
    try:
        content = base64.b64decode(data)
    except ValueError:
        return None
    return (
        Media.pdf(content) if media_type == "application/pdf" else Media(media_type=media_type, data=content)
    )


def _repeats(text: str, data: Any) -> bool:
    try:
        return bool(from_json(text) == data)
    except ValueError:
        return False
