"""What happened in a run, as entries, and the outcomes and events that are read from them."""
