"""The plant file, and the sources that it names."""
