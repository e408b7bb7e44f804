- id: rejoinder-build-check
  name: rejoinder build --check
  description: Fail when editor types or exported contracts are out of date.
  entry: rejoinder build --check
  # A build imports the agents, so it needs the project's own environment.
  language: system
  files: (\.pyi?|pyproject\.toml)$
  pass_filenames: false
