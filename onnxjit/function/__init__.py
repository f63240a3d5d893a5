"""The callable that users hold, and what it reports of itself."""
