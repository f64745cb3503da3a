"""What any program needs: errors, clocks, files, workers and compilation."""
