"""The six tables and the figures of "Exploring Pseudo-Token Approaches in Transformer Neural Processes"."""
