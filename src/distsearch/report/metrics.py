"""The metrics that a report was asked for: ours by name, and outside ones by their folders of sentence scores."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from distsearch.analysis.direction import HIGHER, LOWER, UNKNOWN
from distsearch.analysis.judges import SentenceScores
from distsearch.analysis.quality import Quality
from distsearch.analysis.results import Missing
from distsearch.corpus import METRICS
from distsearch.corpus.testset import require_metric
from distsearch.records import UserError
from distsearch.report.setup import ReportedSetup
from distsearch.runs.aligned import read_scores, setup_folder
from distsearch.runs.storage import local_path


class MetricChoice:
    """It takes the values of --metric, --scores, --lower-is-better and --higher-is-better."""

    def __init__(
        self,
        names: Sequence[str] = (),
        scores: Sequence[str] = (),
        lower: Sequence[str] = (),
        higher: Sequence[str] = (),
    ) -> None:
        self._named = list(dict.fromkeys(names))
        self._folders: defaultdict[str, list[Path]] = defaultdict(list)
        for text in scores:
            name, _, folder = text.partition("=")
            if not (folder and re.fullmatch(r"\w[\w.+-]{0,39}", name)):
                raise UserError(f"--scores is {text!r}, but takes NAME=DIR with a short name, as in comet=aligned")
            if name in (*METRICS, "txt"):
                raise UserError(f"--scores cannot be named {name}, which has a meaning here; try sentence-{name}")
            if not local_path(folder).is_dir():
                raise UserError(f"--scores names {folder}, which is not a folder; give the --to of an aligned export")
            self._folders[name].append(local_path(folder))
        for name in self._named:
            if name not in self._folders:
                require_metric(name)
        self._stated = dict.fromkeys(lower, LOWER) | dict.fromkeys(higher, HIGHER)
        for name in self._stated:
            if name in lower and name in higher:
                raise UserError(f"--lower-is-better and --higher-is-better both name {name}; give one of them")
            if name not in self._folders:
                flag, known = "--lower-is-better" if name in lower else "--higher-is-better", ", ".join(self._folders)
                raise UserError(f"{flag} is {name!r}, but takes a NAME of --scores NAME=DIR ({known or 'none given'})")

    @property
    def asked(self) -> list[str]:
        return list(dict.fromkeys([*self._named, *self._folders]))

    def judge(self, results: ReportedSetup) -> dict[str, Quality | Missing]:
        """By metric, main one first."""
        own = [] if self._named or (self._folders and not results.references) else [results.corpus.metric or "bleu"]
        verdicts: dict[str, Quality | Missing] = {}
        for name in [*own, *self.asked]:
            try:
                scores = self._scores(name, results) if name in self._folders else None
                verdicts[name] = Quality(results, name, scores, self._stated.get(name, UNKNOWN))
            except Missing as missing:
                verdicts[name] = missing
        return verdicts

    def _scores(self, name: str, results: ReportedSetup) -> SentenceScores:
        """Two runs may both have a setup of this name, so it takes the first folder whose texts are its own."""
        refusals = []
        for folder in self._folders[name]:
            try:
                if found := read_scores(
                    setup_folder(folder, results.stored_name), name, results.corpus, results.outputs
                ):
                    return found
            except UserError as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]
        return {}
