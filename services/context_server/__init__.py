"""The runnable programs: command line, settings, wiring and reports. Private."""
