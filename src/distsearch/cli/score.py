"""distsearch score"""

import json
import logging
from typing import Annotated

import typer


def command(
    outputs: Annotated[str, typer.Argument(metavar="HYP", help="The system's outputs, one a line.")],
    reference: Annotated[
        list[str], typer.Option(metavar="FILE", help="A reference file; repeat for more. For m2, the M2 file.")
    ],
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="bleu, chrf, gleu or m2. Default: m2 for an M2 reference, otherwise bleu."),
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="FILE", help="The sources, which gleu needs.")] = None,
    bleu_tokenizer: Annotated[
        str, typer.Option(metavar="NAME", help="sacreBLEU's tokeniser: 13a, intl, char, zh, ja-mecab, none...")
    ] = "13a",
    retokenize: Annotated[
        bool, typer.Option("--retokenize", help="Split the outputs into tokens, as English GEC references are.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a file of outputs with BLEU, chrF, GLEU or M2 F0.5."""
    from distsearch.corpus import Scoring, read_outputs
    from distsearch.scoring import Scorer

    scoring = Scoring(metric=metric, bleu_tokenizer=bleu_tokenizer, retokenize=retokenize)
    texts, corpus = read_outputs(outputs, reference, source, scoring)
    scorer, by_line = Scorer(corpus), dict(enumerate(texts, 1))
    if warning := scorer.warning(by_line):
        logging.getLogger(__name__).warning(warning)
    result = scorer.measure(by_line)
    if as_json:
        fields = {"metric": corpus.metric, "score": result.score, "signature": scorer.signature}
        print(json.dumps(fields | {"sentences": len(texts)} | result.details))
        return
    print(f"{scorer.metric.name} = {result.score:.4f}  {scorer.signature}")
    if result.details:
        print(", ".join(f"{name} {round(value, 2)}" for name, value in result.details.items()))
