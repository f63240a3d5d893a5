"""Tree ensembles, by sweeps or walks, and the counters that feed CatBoost's."""
