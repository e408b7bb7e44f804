"""Outcomes, records, usage and errors: data, with no knowledge of the engine."""
