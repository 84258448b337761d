"""The few words that every layer shares."""
