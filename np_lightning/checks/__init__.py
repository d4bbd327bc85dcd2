"""What a model refuses among the tensors that it is handed, and what it warns of."""
