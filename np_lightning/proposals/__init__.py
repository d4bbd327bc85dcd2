"""A model and a DataFrame: the next experiments or sensors."""
