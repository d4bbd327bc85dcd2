"""Decision tasks and measurements: batched functions of a model."""
