"""Publishers of readings and alarms to control systems."""
