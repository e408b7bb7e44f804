"""`tool_mode`: what a model is sent in place of a large tool set, and the calls that it can then make."""
