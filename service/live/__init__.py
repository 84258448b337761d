"""The plant's current state, held in the service's main process."""
