"""Foretelling what a job's exact searches and events will cost, from short searches of a sample of its lines."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from distsearch.analysis.budgets import BUDGETS, Range, from_pilot, states_needed
from distsearch.analysis.sentence import SearchOutcome
from distsearch.corpus import lot
from distsearch.engines.assembly import LoadedModel
from distsearch.records import Record, Searches, Task, UserError
from distsearch.records.chances import patience
from distsearch.records.kinds import EVENT, EXACT
from distsearch.records.results import ANSWERED
from distsearch.runs.checkpoints import fetch_model
from distsearch.runs.clips import Clips, folder_of
from distsearch.runs.job import require_options_read
from distsearch.runs.line_values import line_values, read_setup, require_references
from distsearch.runs.remote import PatientOpener
from distsearch.runs.settings import Job, Setup
from distsearch.search.engine import Engine

MIN_BEAM = 4
MIN_STATES, STATES_PER_ENTRY = 80, 20
PILOT_PATHS = 60  # an event's pilot has states for about so many of the full length
NEVER = 10**15  # states


@dataclass(frozen=True)
class PilotSentence:
    line: int
    size: int
    floor_estimate: int  # the floor itself, if the pilot has proven the list
    proven: bool
    search: str = EXACT  # for an event, the two above are the states that an answer needs, and whether it has one


@dataclass(frozen=True)
class BudgetForecast:
    """For all of a setup's lines that can be searched."""

    budget: int
    size: int
    proven: float  # a share
    proven_low: float
    proven_high: float
    states: int
    states_low: int
    states_high: int
    worker_hours: float
    worker_hours_low: float
    worker_hours_high: float
    search: str = EXACT  # of events, `proven` also counts those that are estimated


@dataclass(frozen=True)
class SetupForecast:
    lines: int
    pilot_lines: int
    pilot_states: int
    states_per_second: float
    sentences: list[PilotSentence]
    budgets: list[BudgetForecast]


def run_pilot(engine: Engine, tasks: Sequence[Task], may_copy: bool = True) -> list[Record]:
    """The tasks' exact records after a few states: the easiest are proven, and the others have a `floor_estimate`.

    A floor depends on γ, which a beam finds cheaply. Beams miss an output that starts badly and goes on well, and the
    commonest such output is a copy of the source, so that is scored too. Under a constraint, a copy may be no output.
    """
    copying = (replace(task, searches=Searches(), references=((1, task.source),)) for task in tasks)
    copies = {record.line: record.hypotheses for record in engine.run(copying)} if may_copy else {}
    short = (replace(task, searches=_shortened(task.searches), seeds=copies.get(task.line, ())) for task in tasks)
    return sorted((record for record in engine.run(short) if record.search == EXACT), key=lambda record: record.key)


def _shortened(searches: Searches) -> Searches:
    """The exact search shares most of its rows with the beam."""
    longest = max(searches.exact)
    return Searches(
        beams=(max(MIN_BEAM, longest),), exact=searches.exact, budget=MIN_STATES + STATES_PER_ENTRY * longest
    )


def floor_of(record: Record) -> int | None:
    return record.floor_estimate if record.floor is None else record.floor


def forecast_job(job: Job, pilot: int) -> Iterator[tuple[Setup, SetupForecast]]:
    """Of the setups that have exact lists or events to find. All their files are read before any model is."""
    if not (
        setups := [setup for setup in job.setups if setup.model and (setup.searches.exact or setup.searches.events)]
    ):
        raise UserError("the job has no exact list or event whose cost could be foretold; add --exact 1")
    require_options_read(job.setups, {})
    chosen = [_choose_tasks(setup, pilot) for setup in setups]
    # A run's CPU workers have one thread each, unless the job says otherwise.
    tuning = replace(job.tuning, threads=job.tuning.threads or 1)
    for setup, (tasks, lines) in zip(setups, chosen, strict=True):
        folders, clips = [fetch_model(name).folder for name in setup.model], Clips(folder_of(setup.source))
        loaded = LoadedModel(folders, setup.decoding, tuning, [task.source for task in tasks], gpus=job.gpus_per_worker)
        yield setup, _forecast(loaded.engine(setup.decoding, tuning, clips), setup, tasks, lines)
        del loaded


def _choose_tasks(setup: Setup, pilot: int) -> tuple[list[Task], int]:
    """And the number of lines that they stand for."""
    corpus, _ = read_setup(setup, PatientOpener())
    require_references(setup.name, setup.decoding, corpus)
    lines = [line for line in setup.selection.choose(len(corpus.sources)) if corpus.sources[line - 1].strip()]
    sample = sorted(sorted(lines, key=lambda line: lot(0, line))[:pilot])
    tasks = [
        Task(
            setup=setup.name,
            line=line,
            source=corpus.sources[line - 1],
            searches=setup.searches,
            **line_values(setup.decoding, corpus, line),
        )
        for line in sample
    ]
    return tasks, len(lines)


def _forecast(engine: Engine, setup: Setup, tasks: list[Task], lines: int) -> SetupForecast:
    began = time.perf_counter()
    is_constrained = setup.decoding.constrained or setup.line_files.choices or setup.line_files.terms
    records = run_pilot(engine, tasks, may_copy=not is_constrained) if setup.searches.exact else []
    if setup.searches.events:
        short = Searches(events=(1,), budget=min(setup.searches.budget, PILOT_PATHS * engine.codec.max_length))
        records += sorted(engine.run(replace(task, searches=short) for task in tasks), key=lambda record: record.key)
    pace = max(engine.counters.rows, 1) / (time.perf_counter() - began)
    if not (needs := {record.key: need for record in records if (need := _states_needed(record))}):
        reason = records[0].reason if records else "all its lines are blank"
        raise UserError(f"setup {setup.name}: no line of the pilot could be searched: {reason}")
    records = [record for record in records if record.key in needs]
    sentences = [
        PilotSentence(
            each.line, each.size, floor_of(each) or round(needs[each.key].likely), each.status in ANSWERED, each.search
        )
        for each in records
    ]
    is_passage = {task.line: engine.is_passage(task) for task in tasks if (task.setup, task.line, EVENT, 1) in needs}

    def cost(record: Record, budget: int) -> Range:
        """An event's search may give up before its budget is spent."""
        if record.search == EVENT:
            budget = patience(setup.decoding, budget, is_passage[record.line], needs[record.key].likely < NEVER)
        return Range(*(min(states, budget) for states in needs[record.key]))

    budgets = []
    for search, size in sorted({record.key[2:] for record in records}):
        own = [record for record in records if record.key[2:] == (search, size)]
        for budget in sorted({*BUDGETS, setup.searches.budget}):
            costs, like_them = [cost(record, budget) for record in own], lines * len(own) / len(tasks)
            pairs = (zip(needs[record.key], spent, strict=True) for record, spent in zip(own, costs, strict=True))
            answered = [Range(*(need if need <= spent else NEVER for need, spent in each)) for each in pairs]
            share, states = from_pilot(answered, like_them, budget)[0], from_pilot(costs, like_them, budget)[1]
            counts, hours = (round(states.likely), round(states.low), round(states.high)), states.times(1 / pace / 3600)
            budgets.append(BudgetForecast(budget, size, *share, *counts, *hours, search))
    return SetupForecast(lines, len(tasks), engine.counters.rows, pace, sentences, budgets)


def _states_needed(record: Record) -> Range | None:
    """Nothing foretells when an event will be met, or a threshold be settled."""
    if record.search == EVENT and record.states and not record.floor_estimate:
        return (
            Range(1, 1, 1).times(record.states) if record.status in ANSWERED else Range(NEVER, record.states + 1, NEVER)
        )
    return states_needed(SearchOutcome.of(record))
