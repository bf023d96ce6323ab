"""The report's contents, in order. A section is a module here with a `SECTION`."""

from distsearch.report.sections import (
    alignment,
    beam_size,
    cost,
    domains,
    errors,
    long_sentences,
    mass,
    quality,
    rare_words,
    training_size,
    uncertainty,
)

_UNCERTAINTY_PAPER = (quality, errors, cost, mass, uncertainty)
_SIX_CHALLENGES = (training_size, domains, rare_words, long_sentences, alignment, beam_size)
SECTIONS = tuple(module.SECTION for module in (*_UNCERTAINTY_PAPER, *_SIX_CHALLENGES))
