"""The processes that read cameras and run their monitors."""
