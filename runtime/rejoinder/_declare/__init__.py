"""What a user declares an agent with."""
