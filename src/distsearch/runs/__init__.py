"""Job files, and runs as they are stored. Import from the modules: some are light enough for `--help`."""
