"""The report's contents, in order. A section is a module here with a `SECTION`."""

from distsearch.report.sections import (
    alignment,
    beam_size,
    comparisons,
    cost,
    decoders,
    domains,
    errors,
    events,
    long_sentences,
    mass,
    modes,
    probability,
    quality,
    rare_words,
    training_size,
    uncertainty,
)

_UNCERTAINTY_PAPER = (errors, modes, quality, decoders, comparisons, cost, mass, probability, events, uncertainty)
_SIX_CHALLENGES = (training_size, domains, rare_words, long_sentences, alignment, beam_size)
SECTIONS = tuple(module.SECTION for module in (*_UNCERTAINTY_PAPER, *_SIX_CHALLENGES))
