"""The probability of pseudo-Boolean constraints, from the Fourier transform of their sums."""
