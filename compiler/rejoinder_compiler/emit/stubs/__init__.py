"""Editor types: the stub and the run-time module for the agents of one source file."""
