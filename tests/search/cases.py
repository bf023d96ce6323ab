"""Small worlds to search, their truth by enumeration, and searches in several sittings."""

from functools import partial

from hypothesis import strategies as st

from distsearch.records import Decoding, Searches
from distsearch.records.saved_walk import ResumableTask
from distsearch.runs.saved_walks import Question, decode, encode
from tests.search.synthetic import World, continuations, engine_for, enumerate_all, run

WORLD = World(vocabulary=6, max_length=6, spread=1.0)


@st.composite
def cases(draw, styles=("smooth", "ties", "holes")):
    stops = draw(st.integers(1, 2))
    vocabulary, longest = draw(st.sampled_from([(2, 9), (3, 6), (4, 5), (4, 1), (7, 3), (30, 2), (1, 4)]))
    world = World(
        seed=draw(st.integers(0, 999)),
        vocabulary=vocabulary + stops,
        stops=stops,
        max_length=longest,
        style=draw(st.sampled_from(styles)),
        padding=draw(st.sampled_from([None, vocabulary + stops - 1])),
        spread=draw(st.sampled_from([0.7, 2.0])),
    )
    decoding = Decoding(
        min_length=draw(st.sampled_from([1, 1, min(2, longest), longest])),
        length_penalty=draw(st.sampled_from([0.0, 0.0, 0.6, 1.0])),
    )
    machine = {
        "batch_size": draw(st.sampled_from([1, 2, 5, 64])),
        "slots": longest + 1 + draw(st.sampled_from([0, 1, 6, 25, 3000])),
        "window": draw(st.sampled_from([1, 2, 24])),
        "overlap": draw(st.booleans()),
    }
    return world, decoding, machine


def truth_of(world, source, shortest, longest):
    return enumerate_all(partial(continuations, world, source), world.stop_ids, shortest, longest)


def sitting(saved=(), world=WORLD, machine=None, **searches):
    """The records, the saved walks as they come back from a file, and the rows."""
    engine = engine_for(world, **{"slots": 5000, "batch_size": 32} | (machine or {}))
    records = run(engine, [ResumableTask(line=1, source="1", searches=Searches(**searches), saved=saved)])
    ended = tuple(decode(Question(1, walk.search, ""), encode(walk)) for _, walk in engine.handover.take_ended())
    return {key[1:]: record for key, record in records.items()}, ended, engine.counters.rows
