"""The subgroups that a black box treats differently, found without false alarms."""
