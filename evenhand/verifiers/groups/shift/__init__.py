"""Whether the requirements on groups hold under every allowed shift of the people."""
