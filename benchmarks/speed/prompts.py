"""What long prompts and busy neighbours cost, in this checkout and in the last release."""

import subprocess
import sys
from contextlib import contextmanager

import torch

from benchmarks.speed import contender
from benchmarks.speed.release import VERSION, last_release
from benchmarks.speed.timing import show

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SUBJECTS = ("who", "what", "where", "when", "why", "how", "which country", "which number")
WARM_ROWS = 600  # a search starts narrow


@contextmanager
def _both():
    with last_release() as call:
        yield ("", lambda function, *arguments: function(*arguments)), (f", {VERSION}", call)


def _job(sources, max_length, min_length=1, **searches):
    from distsearch.runs.checkpoints import fetch_model

    return fetch_model(MODEL).folder, "", torch.get_num_threads(), sources, searches, None, max_length, min_length


def questions(sentences):
    print(f"{MODEL}: beam 1 of 4 tokens after a document of 20 sentences, for two documents in turn")
    documents = " ".join(sentences[:20]), " ".join(sentences[20:40])
    lines = [f"{document}\nQuestion: {word} is it about?\nAnswer:" for word in SUBJECTS for document in documents]
    with _both() as sides:
        for who, call in sides:
            _, one, eight = (call(contender.search, *_job(lines[:count], 4, beams=(1,)))[1] for count in (1, 2, 16))
            show("eight questions each, over one" + who, f"{eight / one:.2f} ({eight:.1f} s against {one:.1f} s)")


def one_line(sentences, budget):
    print(f"{MODEL}: exact 1 of one line, over {budget:,} states, with 8 to 32 tokens so that no proof comes sooner")
    words = " ".join(sentences).split()
    jobs = [_job([" ".join(words[:count])], 32, 8, exact=(1,), budget=budget) for count in (7, 1700)]
    many = _job([" ".join(words[start : start + 7]) for start in range(0, 448, 7)], 32, 8, exact=(1,), budget=budget)
    with _both() as sides:
        for who, call in sides:
            short, long = (call(contender.pace, 1, None, *job) for job in jobs)
            full = call(contender.pace, WARM_ROWS, WARM_ROWS + budget // 2, *many)
            show(
                "after 1,700 words, over after 7" + who, f"{long / short:.0%} ({long:.0f} against {short:.0f} a second)"
            )
            show("after 7 words, over full batches" + who, f"{short / full:.0%} (against {full:.0f} a second)")


def beside_a_busy_process(subject, turn=6.0):
    print(f"{subject.name}: exact 1 with {torch.get_num_threads()} threads")
    job = subject.job(200, exact=(1,), budget=10_000)
    with _both() as sides:
        for who, call in sides:
            call(contender.start, *job)
            _, (rows, seconds) = (call(contender.turn, turn) for _ in range(2))
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
                try:
                    fewer, more = call(contender.turn, turn)
                finally:
                    neighbour.kill()
            show("pace beside one busy process" + who, f"{fewer / more / (rows / seconds):.0%}")
