"""All searches over one batched engine. docs/algorithm.md explains the method, and what each folder is for."""
