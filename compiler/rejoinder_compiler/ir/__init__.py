"""An agent as data, which every output reads."""
