"""Plain torch layers. Shapes use B tasks, N and M points, S source tokens, H heads and width D."""
