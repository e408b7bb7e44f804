"""Compiles tool definitions written in JSON Schema into the source of an ordinary agent class."""
