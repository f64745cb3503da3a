"""Outside things (tables, models, files) to the shared vocabulary."""
