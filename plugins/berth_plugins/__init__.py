"""The built-in plugins. They use `berth.framework` alone, as any other plugin would."""
