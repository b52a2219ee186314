"""The command line, the settings, the drivers and the simulator."""
