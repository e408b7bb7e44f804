"""Reads an agent class into the IR, with every diagnostic at once."""
