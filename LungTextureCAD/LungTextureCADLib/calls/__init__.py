"""The calls of the logic, by topic."""
