"""Reads CSV and Parquet for a model. These modules need the `cli` extra."""
