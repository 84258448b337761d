"""A process value, predicted from other signals."""
