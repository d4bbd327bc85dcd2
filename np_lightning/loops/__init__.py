"""What any model does inside a Trainer's loops: take its data's units, step, log and score."""
