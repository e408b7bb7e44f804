"""An agent's contract: written out in each format, and compared with an earlier one."""
