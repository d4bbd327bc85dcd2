"""A model and a DataFrame: predict, check, suggest and plot."""
