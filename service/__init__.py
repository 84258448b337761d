"""Compose the layers below and publish their readings."""
