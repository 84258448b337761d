"""One module per tuyere alarm. Each defines an `EventDetector`, which is found by discovery."""
