"""The networks that Seaglass can train, one to a module."""
