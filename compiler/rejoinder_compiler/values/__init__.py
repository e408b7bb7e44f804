"""One user type: how its values are validated, dumped, loaded and saved."""
