"""The probability of tree ensembles and ReLU networks, by input splitting over abstract domains."""
