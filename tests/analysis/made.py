"""Records written out in few words."""

import math

from distsearch.records import Hypothesis, Record


def output(text, logprob):
    return Hypothesis(text, (*(2 + sum(map(ord, word)) for word in text.split()), 1), logprob, logprob)


def record(line, search, size, *outputs, status=None, setup="mt", **fields):
    """`outputs` are (text, logprob) pairs. An exact list is proven unless `status` says otherwise."""
    hypotheses = tuple(output(*pair) for pair in outputs)
    status = status or ("proven" if search in ("exact", "length") else "done")
    usual = {"source": f"source {line}"}
    if status not in ("skipped", "failed") and search != "reference":
        usual |= {"states": 10, "mass": sum(math.exp(each.logprob) for each in hypotheses)}
    if status == "proven":
        usual |= {"budget": 100, "floor": 8, "proven": len(hypotheses)}
    if status == "budget":
        usual |= {"budget": 100, "states": 100, "proven": 0, "bound": 0.0}
    return Record(setup, line, search=search, size=size, status=status, hypotheses=hypotheses, **usual | fields)
