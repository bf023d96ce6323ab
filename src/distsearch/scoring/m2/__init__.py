"""MaxMatch (Dahlmeier and Ng 2012), counted as the official CoNLL-2014 scorer counts with its defaults."""

from distsearch.scoring.m2.maxmatch import MaxMatch

__all__ = ["MaxMatch"]
