"""Tables, their cells, and the columns that options name."""
