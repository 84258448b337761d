"""Billet surface temperature through water mist."""
