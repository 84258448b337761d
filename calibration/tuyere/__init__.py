"""The tuyere scene network: its definition, its simulated examples and its training."""
