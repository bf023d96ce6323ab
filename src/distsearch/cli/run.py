"""`distsearch run`: start, resume or extend a job."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from distsearch.cli.flags import option, with_search_flags
from distsearch.records import UserError
from distsearch.runs.options import SearchOptions


@with_search_flags
def command(
    job_file: Annotated[Path | None, typer.Argument(metavar="[JOB.yaml]", help="Flags override its keys.")] = None,
    model: Annotated[str | None, option("M", "A Hugging Face name, a folder or s3://bucket/prefix.")] = None,
    source: Annotated[str | None, option("FILE", "The sentences, one a line.")] = None,
    reference: Annotated[list[str] | None, option("FILE", "A reference file. Repeat it for more.")] = None,
    output: Annotated[str | None, option("URI", "A folder or s3://bucket/prefix.")] = None,
    score_reference: Annotated[list[str] | None, option("FILE", "A reference for the metric alone.")] = None,
    metric: Annotated[
        str | None, option("NAME", "The report's metric: bleu, chrf, ter, wer, gleu, m2 or errant.")
    ] = None,
    bleu_tokenizer: Annotated[str | None, option("NAME", "sacreBLEU's tokeniser. Default: by language.")] = None,
    retokenize: Annotated[bool | None, option("", "Score outputs tokenised as for GEC.", "--retokenize")] = None,
    hypotheses: Annotated[str | None, option("FILE", "An outside system's outputs, in place of --model.")] = None,
    main_beam: Annotated[int | None, option("K", "Whose output the six challenges judge. Default: nearest 4.")] = None,
    attention: Annotated[bool | None, option("", "Store that output's cross-attention.", "--attention")] = None,
    train_source: Annotated[str | None, option("FILE", "Training sources, for word frequencies.")] = None,
    train_target: Annotated[str | None, option("FILE", "Their targets, as further text for the aligner.")] = None,
    alignment: Annotated[str | None, option("FILE", "Ready word links, in Pharaoh format.")] = None,
    kind: Annotated[str | None, option("NAME", "The kind of system: one learning curve each.")] = None,
    train_size: Annotated[int | None, option("N", "Sentence pairs that the system was trained on.")] = None,
    workers: Annotated[int | None, option("N", "Default: one for each GPU, or else for each core.")] = None,
    gpus_per_worker: Annotated[float | None, option("F", "A fraction lets workers share a GPU. Default: 1.")] = None,
    metrics_port: Annotated[int | None, option("PORT", "Serve Prometheus metrics on this port.")] = None,
    metrics_host: Annotated[str | None, option("HOST", "Serve them on this address. Default: 127.0.0.1.")] = None,
    storage_timeout: Annotated[float | None, option("S", "Seconds to wait out an outage. Default: 600.")] = None,
    placement_timeout: Annotated[float | None, option("S", "Seconds to wait for a node. Default: 1800.")] = None,
    worker_timeout: Annotated[float | None, option("S", "Seconds without a sign of life. Default: 60.")] = None,
    *,
    options: SearchOptions,
) -> None:
    """Search a test set. Run it again to resume or extend it."""
    required = {"--model": model or hypotheses, "--source": source, "--output": output}
    if job_file is None and (missing := [flag for flag, value in required.items() if value is None]):
        raise UserError(f"give a job file, or add {' and '.join(missing)} (see --help)")

    from distsearch.runs.job import load_job

    job = load_job(
        job_file or {"setups": {"default": {}}},
        model=model,
        source=source,
        references=reference or None,
        output=output,
        score_references=score_reference or None,
        metric=metric,
        bleu_tokenizer=bleu_tokenizer,
        retokenize=retokenize,
        hypotheses=hypotheses,
        main_beam=main_beam,
        attention=attention,
        train_source=train_source,
        train_target=train_target,
        alignment=alignment,
        kind=kind,
        train_size=train_size,
        workers=workers,
        gpus_per_worker=gpus_per_worker,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        storage_timeout=storage_timeout,
        placement_timeout=placement_timeout,
        worker_timeout=worker_timeout,
        **options.given,
    )

    from distsearch.cli.live import LiveProgress, describe_outcome
    from distsearch.cli.tables import print_statistics
    from distsearch.distributed.driver import run_job

    with LiveProgress() as live:
        outcome = run_job(job, live.show)
    if not outcome.stopped:
        summaries = outcome.progress.statistics.setups
        print_statistics(summaries[setup.name] for setup in job.setups)
    print(describe_outcome(outcome), file=sys.stderr)
    if not outcome.finished:
        raise typer.Exit(130 if outcome.stopped else 1)
