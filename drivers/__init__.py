"""Input drivers for frames, tables and signals, independent of the measured process."""
