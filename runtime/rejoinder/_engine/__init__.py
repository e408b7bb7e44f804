"""Runs an agent, as a journal of steps."""
