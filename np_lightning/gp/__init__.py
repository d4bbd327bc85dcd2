"""The pieces of KernelNP. Tasks here have one output, and all algebra is in float64."""
