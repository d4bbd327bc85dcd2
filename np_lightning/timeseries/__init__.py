"""What a time series has that the model does not know: seasonality, special days, level shifts and mean reversion."""
