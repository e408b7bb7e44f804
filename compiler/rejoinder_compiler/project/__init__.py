"""A project on disk: its settings, its source files, and the edits that a build makes."""
