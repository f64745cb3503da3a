"""One module or package for each question. None imports another."""
