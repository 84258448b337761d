"""Scenes with known truth. They share no code with inference, so errors cannot cancel."""
