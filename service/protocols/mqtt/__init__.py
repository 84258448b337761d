"""Publishes to an MQTT broker, as JSON or as Sparkplug B."""
