"""The search for nodules in a whole scan."""
