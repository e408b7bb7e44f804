"""Compares two contracts, and says whom each change breaks."""
