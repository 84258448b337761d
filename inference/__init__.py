"""Arrays in, readings out."""
