"""Where a model and the search are put together, for the command line, the Python API and a run's workers."""
