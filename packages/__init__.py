"""Builds the conda package, the archive and the wheel. `./dev package` runs it."""
