"""A model and a DataFrame: predict, check and plot."""
