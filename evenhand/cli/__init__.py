"""Arguments to one library call to a report. Heavy imports wait until a command runs."""
