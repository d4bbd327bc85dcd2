"""From configs and flags to a model, a DataModule and a Trainer."""
