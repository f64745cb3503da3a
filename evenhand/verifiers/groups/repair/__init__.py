"""The search for a more even model. It proves nothing: `verify` tests the one that it picks."""
