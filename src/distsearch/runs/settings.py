"""A job and its setups, once checked. Light to import, since the flags come from these fields."""

from dataclasses import dataclass, field
from typing import Annotated

from distsearch.corpus import LineFiles, Scoring, Selection
from distsearch.records import Decoding, Searches, Tuning
from distsearch.records.kinds import BEAM, REFERENCE
from distsearch.records.options import Option, Written
from distsearch.records.settings import MAX_LIST_SIZE

MAX_WORKERS = 4096


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A model, a test set and the searches to run on it; or an outside system's `hypotheses` and their test set."""

    name: str
    scoring: Scoring
    decoding: Decoding
    searches: Searches
    selection: Selection
    line_files: LineFiles = field(default_factory=LineFiles)
    model: Annotated[
        tuple[str, ...],
        Option("M", "A Hugging Face name, a folder or s3://bucket/prefix. Repeat it for an ensemble.", Written.MODEL),
    ] = ()
    source: Annotated[str, Option("FILE", "The sentences, one a line.", Written.FILE)]
    references: Annotated[
        tuple[str, ...], Option("FILE", "A reference file. Repeat it for more.", Written.FILE, flag="--reference")
    ] = ()
    score_references: Annotated[
        tuple[str, ...], Option("FILE", "A reference for the metric alone.", Written.FILE, flag="--score-reference")
    ] = ()
    reference_logprobs: Annotated[
        bool, Option(help="Score each reference, and the empty output, with the model.", shared=True)
    ] = False
    hypotheses: Annotated[
        str | None, Option("FILE", "An outside system's outputs, in place of --model.", Written.FILE)
    ] = None
    main_beam: Annotated[
        int | None, Option("K", "Whose output the six challenges judge. Default: nearest 4.", low=1, high=MAX_LIST_SIZE)
    ] = None
    attention: Annotated[bool, Option(help="Store that output's cross-attention.")] = False
    train_source: Annotated[str | None, Option("FILE", "Training sources, for word frequencies.", Written.FILE)] = None
    train_target: Annotated[
        str | None, Option("FILE", "Their targets, as further text for the aligner.", Written.FILE)
    ] = None
    alignment: Annotated[str | None, Option("FILE", "Ready word links, in Pharaoh format.", Written.FILE)] = None
    kind: Annotated[str | None, Option("NAME", "The kind of system: one learning curve each.", Written.NAME)] = None
    train_size: Annotated[
        int | None, Option("N", "Sentence pairs that the system was trained on.", low=1, high=10**15)
    ] = None

    @property
    def kinds(self) -> set[str]:
        """Of the searches that it asks for."""
        beam = [BEAM] * bool(self.main_beam or self.attention)
        return {*(search for search, _ in self.searches.wanted()), *beam, *[REFERENCE] * self.reference_logprobs}


@dataclass(frozen=True, kw_only=True)
class Job:
    setups: tuple[Setup, ...]
    tuning: Tuning = field(default_factory=Tuning)
    output: Annotated[str, Option("URI", "A folder or s3://bucket/prefix.", Written.OUTPUT)]
    workers: Annotated[
        int | None, Option("N", "Default: one for each GPU, or else for each core.", low=1, high=MAX_WORKERS)
    ] = None
    gpus_per_worker: Annotated[
        float | None,
        Option("N", "Above 1, one model lies across them. A fraction shares a GPU. Default: 1.", low=0.01, high=64),
    ] = None
    metrics_port: Annotated[
        int | None, Option("PORT", "Serve Prometheus metrics on this port.", low=1, high=65_535)
    ] = None
    metrics_host: Annotated[str, Option("HOST", "Serve them on this address. Default: 127.0.0.1.", Written.NAME)] = (
        "127.0.0.1"
    )
    storage_timeout: Annotated[float, Option("S", "Seconds to wait out an outage. Default: 600.", low=0)] = 600
    placement_timeout: Annotated[float, Option("S", "Seconds to wait for a node. Default: 1800.", low=0)] = 1800
    # A healthy worker answers every two seconds.
    worker_timeout: Annotated[float, Option("S", "Seconds without a sign of life. Default: 60.", low=5)] = 60
