"""The steelsight command."""
