"""Training runs from start to record, and the tables and figures made from records."""
