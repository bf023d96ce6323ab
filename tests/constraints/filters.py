"""Which texts a filter lets through."""

import itertools

from distsearch.constraints.automaton import START, Automaton

TEXTS = ["".join(each) for length in range(5) for each in itertools.product("aé \n", repeat=length)]


def admitted(expression, texts=TEXTS, automaton=Automaton):
    states = automaton(expression)
    return [text for text in texts if states.accepts[states.after(START, text.encode())]]
