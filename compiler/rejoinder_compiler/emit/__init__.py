"""What is made from the IR: live models, stubs, tool schemas and contracts."""
