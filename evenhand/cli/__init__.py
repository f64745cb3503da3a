"""The command line: options derived from the requests, and reports published."""
