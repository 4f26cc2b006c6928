"""The load: callers on every wire, who record all that they are shown."""
