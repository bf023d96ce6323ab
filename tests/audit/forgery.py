"""Running `verify`, and changing stored records as a forger would."""

import json
import math
import shutil
from dataclasses import replace

from distsearch.runs.parts import write_part
from distsearch.runs.reader import Run
from distsearch.runs.storage import Storage
from tests.program import distsearch


def verify(uri, *flags):
    status, output, _ = distsearch("verify", uri, "--json", *flags)
    verdict = json.loads(output)
    assert status == bool(verdict["mismatches"])
    return verdict


def with_results(uri):
    return sum(record.status != "skipped" for record in Run(uri).records())


def relisted(record, outputs, **more):
    """With all the figures that a careful forger would mend."""
    mass = math.fsum(math.exp(output.logprob) for output in outputs)
    return replace(record, hypotheses=tuple(outputs), mass=mass, **more)


def changed(record, rank, **fields):
    outputs = list(record.hypotheses)
    outputs[rank] = replace(outputs[rank], **fields)
    return relisted(record, outputs)


def copy_with(uri, folder, records):
    shutil.copytree(uri, folder / "copy", ignore=shutil.ignore_patterns("records"))
    write_part(Storage(str(folder / "copy")), records)
    return folder / "copy"
