"""The random functions that generated tasks are drawn from."""
