"""The one walk behind every proof: its open prefixes, their order, its budget, and saving and splitting it."""
