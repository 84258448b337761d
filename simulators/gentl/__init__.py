"""Simulated GenICam cameras, behind a GenTL producer that any Python consumer can load."""
