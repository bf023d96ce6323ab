"""distsearch score"""

import json
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from distsearch.cli.flags import declared_flag, option
from distsearch.cli.output import print_lines
from distsearch.corpus import METRICS, Scoring, Selection, read_outputs
from distsearch.corpus.testset import require_metric

if TYPE_CHECKING:
    from distsearch.scoring import Scorer

log = logging.getLogger(__name__)


def command(
    outputs: Annotated[str, typer.Argument(metavar="HYP", help="The system's outputs, one a line.")],
    reference: Annotated[list[str], option("FILE", "A reference file; repeat for more. For m2, the M2 file.")],
    metric: Annotated[
        list[str] | None,
        option("NAME", f"{', '.join(METRICS)}; repeat for more. Default: m2 for an M2 reference, otherwise bleu."),
    ] = None,
    source: Annotated[str | None, option("FILE", "The sources, which gleu and errant need without an M2 file.")] = None,
    target_lang: Annotated[str | None, option("CODE", "The outputs' language, for BLEU and WER.")] = None,
    bleu_tokenizer: Annotated[
        str | None,
        option("NAME", "sacreBLEU's tokeniser: 13a, intl, char, zh, ja-mecab, none... Default: by language."),
    ] = None,
    wer_normalizer: Annotated[str | None, declared_flag("wer_normalizer")] = None,
    retokenize: Annotated[
        bool, option(None, "Split the outputs into tokens as the sources are.", "--retokenize")
    ] = False,
    lines: Annotated[str | None, declared_flag("lines")] = None,
    first: Annotated[int | None, declared_flag("first")] = None,
    sample: Annotated[int | None, declared_flag("sample")] = None,
    seed: Annotated[int, declared_flag("seed")] = 0,
    as_json: Annotated[bool, option(None, "Print one JSON object a line, for each metric.", "--json")] = False,
) -> None:
    """Score a file of outputs with BLEU, chrF, chrF++, TER, WER, GLEU, M2 or ERRANT."""
    from distsearch.runs.remote import PatientOpener
    from distsearch.scoring import Scorer
    from distsearch.scoring.doubts import mostly_blank

    metrics = list(dict.fromkeys(metric or []))
    for name in metrics:
        require_metric(name)
    scoring = Scoring(
        bleu_tokenizer=bleu_tokenizer, wer_normalizer=wer_normalizer, retokenize=retokenize, target_lang=target_lang
    )
    selection = Selection(lines=lines, first=first, sample=sample, seed=seed)
    selection.require_seed_read()
    texts, corpus = read_outputs(outputs, reference, source, scoring, metrics, selection, PatientOpener())
    scorers = [Scorer(corpus, name) for name in metrics] or [Scorer(corpus)]
    printed = [line for scorer in scorers for line in _describe(scorer, texts, as_json)]
    for warning in dict.fromkeys(warning for scorer in scorers for warning in scorer.warnings(texts)):
        log.warning("%s", warning)
    wanted = [text for line, text in texts.items() if "".join(corpus.metric_references_of(line)).strip()]
    if mostly_blank(blank := sum(not text.strip() for text in wanted), len(wanted)):
        remedy = "if only some lines were searched, give the run's --lines, --first or --sample"
        log.warning("%s of %s outputs are empty; %s", f"{blank:,}", f"{len(wanted):,}", remedy)
    print_lines(printed)


def _describe(scorer: "Scorer", outputs: dict[int, str], as_json: bool) -> Iterator[str]:
    result = scorer.measure(outputs)
    if as_json:
        fields = {"metric": scorer.name, "score": result.score, "signature": scorer.signature}
        yield json.dumps(fields | {"sentences": len(result.statistics)} | result.details)
        return
    yield f"{METRICS[scorer.name].title} = {result.score:.4f}  {scorer.signature}"
    if result.details:
        yield ", ".join(f"{name} {round(value, 2)}" for name, value in result.details.items())
