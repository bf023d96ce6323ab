"""All searches over one batched engine. docs/algorithm.md has the method, and docs/contributing.md the folders."""
