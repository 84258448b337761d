"""Fitting a soft sensor to a plant's history."""
