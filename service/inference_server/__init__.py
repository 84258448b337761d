"""One process that runs the networks of all workers, in batches, on the GPU."""
