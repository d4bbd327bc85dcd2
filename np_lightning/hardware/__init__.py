"""What differs between machines: their cores, and what their devices can do."""
