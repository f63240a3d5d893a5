"""Rewrites of tables, whose columns are each computed from a few cells of their own row."""
