"""Types as one tree, and the printers that write it as Python and as TypeScript."""
