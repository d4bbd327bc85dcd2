"""The seasonality of a time series: finding it, taking it out and putting it back."""
