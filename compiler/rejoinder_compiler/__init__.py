"""Turns agent classes into an IR, and the IR into models, stubs, schemas and clients."""
