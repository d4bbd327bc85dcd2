"""Filling in the unknown pixels of a picture."""
