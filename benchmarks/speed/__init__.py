"""The speed benchmark. docs/performance.md has its commands and current figures."""
