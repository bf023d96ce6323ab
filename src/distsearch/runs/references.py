"""The references that a pattern names, for all that makes tasks from a test set."""

from distsearch.corpus import Corpus
from distsearch.records import Decoding, UserError


def require_references(setup: str, decoding: Decoding, corpus: Corpus) -> None:
    if decoding.needs_references and not corpus.references:
        raise UserError(f"the pattern of setup {setup} holds {{reference}}, but it has no references; add them")


def reference_texts(decoding: Decoding, corpus: Corpus, line: int) -> tuple[str, ...]:
    """For `Task.reference_texts`. Their order changes no search space. Other setups' tasks travel without them."""
    return tuple(sorted(set(corpus.references_of(line).values()))) if decoding.needs_references else ()
