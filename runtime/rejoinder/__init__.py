"""Typed agent responses."""
