"""Editor types: finds agent modules, writes a stub beside each, and binds the agents to it."""
