"""Turns inputs, histories, arguments and results into messages and recorded values."""
