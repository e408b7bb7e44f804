"""What does each kind of step. None of them knows who asked for it."""
