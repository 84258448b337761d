"""Alarm states after ISA-18.2."""
