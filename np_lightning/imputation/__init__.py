"""Filling gaps in series that share their times, from each other and from the times on either side. NumPy alone."""
