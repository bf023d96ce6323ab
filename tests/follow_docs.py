"""Does the steps in a JSON file as a reader of the docs would, in one process, so that Ray starts only once."""

import json
import sys
from pathlib import Path

import transformers

from distsearch.distributed.cluster import connect
from tests.program import distsearch


def score_outside(folder):
    """Stands in for a metric that the reader runs."""
    for outputs in Path(folder).glob("*/outputs/*.txt"):
        scores = "".join(f"{len(line)}\n" for line in outputs.read_text().splitlines())
        for metric in ("comet", "sentence-chrf"):
            outputs.with_suffix(f".{metric}").write_text(scores)


def follow(commands, programs):
    for arguments, output in commands:
        ended = distsearch(*arguments)
        assert ended.status == 0, (arguments, ended.err)
        if output:
            Path(output).write_text(ended.out)
        if arguments[-2:] == ["--to", "aligned"]:
            score_outside("aligned")
    readers_own = {
        "model": transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small"),
        "tokenizer": transformers.AutoTokenizer.from_pretrained("google-t5/t5-small"),
    }
    for program in programs:
        exec(program, readers_own)


if __name__ == "__main__":
    with connect("cpu"):
        follow(*json.loads(Path(sys.argv[1]).read_text()))
