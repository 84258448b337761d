"""Persistent storage, in SQLite."""
