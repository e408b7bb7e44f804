"""Threads, task groups, and which calls take turns."""
