"""What the modules that `rejoinder import` writes from an OpenAPI document stand on."""

from .tools import ApiTools, operation

__all__ = ["ApiTools", "operation"]
