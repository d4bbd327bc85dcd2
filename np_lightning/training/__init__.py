"""A run from its settings to its record, and its callbacks."""
