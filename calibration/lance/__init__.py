"""The lance network: its definition, its training data and its training."""
