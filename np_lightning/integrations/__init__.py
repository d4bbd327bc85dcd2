"""Trained models behind other libraries' interfaces, and behind files."""
