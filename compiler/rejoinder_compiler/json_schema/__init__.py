"""What every stage knows of JSON Schema: its keywords, how to walk it, and where its references lead."""
