"""Checks of stored runs that do not trust the engine: nothing here imports `search` or our decoder."""
