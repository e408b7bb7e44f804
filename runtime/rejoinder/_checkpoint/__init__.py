"""Checkpoints: a journal as versioned JSON, and back."""
