"""What asks a run for steps: a model, or code that can be replayed."""
