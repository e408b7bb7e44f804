"""Spans and log lines."""
