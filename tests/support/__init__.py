"""What the tests share: the definition of "matches", small models, other people's data, and the command."""
