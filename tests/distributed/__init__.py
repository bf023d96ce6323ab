"""A package, so that the fixture `cluster` ends with these tests."""
