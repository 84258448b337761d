"""The dehazing network: its definition, training and adaptation to a site."""
