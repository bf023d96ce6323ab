"""Constraints: a filter that admits every match, to prune, and a checker that says what a match is, to accept."""
