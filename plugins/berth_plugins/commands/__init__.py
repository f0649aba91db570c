"""The built-in plugins' commands. `berth --help` imports these, so they import little."""
