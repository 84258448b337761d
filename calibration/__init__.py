"""Fit parameters to a site's data, offline."""
