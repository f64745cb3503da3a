"""Does a model treat groups alike? After Justicia (Ghosh, Basu and Meel, 2021)."""
