"""A model for lm-evaluation-harness. The harness makes the tokens, and the engine reads each distinct prompt once."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from lm_eval.api.model import TemplateLM
from lm_eval.models.utils import handle_stop_sequences, normalize_gen_kwargs, postprocess_generated_text
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from distsearch.constraints.spelling import Spelling
from distsearch.engines.assembly import LoadedModel, assemble
from distsearch.models.text.codec import TextCodec
from distsearch.models.weights.devices import configure_torch
from distsearch.models.weights.loading import load_text_side
from distsearch.models.weights.threads import THREADS
from distsearch.records import Context, Decoding, Record, Searches, Task, Tuning, UserError
from distsearch.records.kinds import BEAM, REFERENCE
from distsearch.records.settings import DEFAULT_MAX_LENGTH, MAX_OUTPUT_LENGTH
from distsearch.runs.clips import Clips

log = logging.getLogger(__name__)

Ids = tuple[int, ...]


@dataclass
class _Prompt:
    ids: Ids
    max_length: int
    continuations: Sequence[Ids] = ()


@dataclass
class _TokenCodec:
    """Its sources and references are numbers: of a prompt, and of one of that prompt's continuations."""

    text: TextCodec
    prompts: Sequence[_Prompt]
    stop_ids: Sequence[int]
    max_length: int

    def proposable(self, width: int) -> torch.Tensor:
        return torch.ones(width, dtype=torch.bool)

    def encode_source(self, source: str) -> Context:
        prompt = self.prompts[int(source)]
        return self.text.context_of(prompt.ids, prompt.max_length)

    def encode_output(self, source: str, text: str) -> Ids:
        return (*self.prompts[int(source)].continuations[int(text)], self.stop_ids[0])

    def decode(self, token_ids: Sequence[int]) -> str:
        return ""

    def spelling(self, source: str) -> Spelling:
        return self.text.spelling(source)


class HarnessModel(TemplateLM):  # type: ignore[misc]
    def __init__(self, folder: Path, name: str, decoding: Decoding, tuning: Tuning, max_length: int | None) -> None:
        super().__init__()
        self.tokenizer, config, generation = load_text_side(folder)
        self._name, self._decoding, self._tuning = name, Decoding(dtype=decoding.dtype, open_ended=True), tuning
        self._chat_options = decoding.chat_option
        text = TextCodec(self.tokenizer, config, generation, self._decoding)
        self.backend = "seq2seq" if config.is_encoder_decoder else "causal"
        self.max_length, self._eos_ids = min(max_length or text.max_source, text.max_source), text.eos_ids
        self._token_text: Callable[[int], str] = cache(lambda token: self.tokenizer.decode([token]))
        with THREADS.borrowed():
            self._model = LoadedModel([folder], self._decoding, tuning)

    @property
    def eot_token_id(self) -> int:
        return int(self._eos_ids[0] if self.tokenizer.eos_token_id is None else self.tokenizer.eos_token_id)

    @property
    def prefix_token_id(self) -> int:
        return int(self.eot_token_id if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id)

    @property
    def tokenizer_name(self) -> str:
        return self._name.replace("/", "__")

    def tok_encode(self, string: str, add_special_tokens: bool | None = None, **_: Any) -> list[int]:
        if add_special_tokens is None:  # a chat template may have written the start token already
            add_special_tokens = not string.startswith(self._token_text(self.prefix_token_id))
        return list(self.tokenizer.encode(string, add_special_tokens=add_special_tokens, verbose=False))

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        ends = {"add_generation_prompt": add_generation_prompt, "continue_final_message": not add_generation_prompt}
        return str(self.tokenizer.apply_chat_template(chat_history, tokenize=False, **ends, **self._chat_options))

    def _loglikelihood_tokens(self, requests: list[Any], **_: Any) -> list[tuple[float, bool]]:
        answers = self._score([(context, continuation) for _, context, continuation in requests], Searches(beams=(1,)))
        for (texts, _context, _continuation), answer in zip(requests, answers, strict=True):
            self.cache_hook.add_partial("loglikelihood", texts, answer)
        return answers

    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        windows = [
            list(get_rolling_token_windows(self.tok_encode(each.args[0]), self.prefix_token_id, self.max_length, 1))
            for each in requests
        ]
        scores = iter(self._score([make_disjoint_window(window) for own in windows for window in own], Searches()))
        return [sum(next(scores)[0] for _ in own) for own in windows]

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        groups, texts = defaultdict(list), [""] * len(requests)
        for index, request in enumerate(requests):
            options = normalize_gen_kwargs(request.args[1], DEFAULT_MAX_LENGTH)
            until = handle_stop_sequences(options.pop("until"), eos=self._token_text(self.eot_token_id))
            most, beams = options.pop("max_gen_toks"), options.pop("num_beams", 1)
            if options.pop("do_sample") or beams > 1 or options.keys() - {"temperature", "top_p", "top_k"}:
                raise UserError(f"generate_until is greedy here, and the task asks for {request.args[1]}")
            groups[tuple(until), most].append(index)
        for (until, most), indices in groups.items():
            room = self.max_length - most * (self.backend == "causal")
            if room < 1:
                raise UserError(f"max_gen_toks is {most:,}, which leaves a prompt none of {self.max_length:,} tokens")
            prompts = [_Prompt(self._last(self.tok_encode(requests[index].args[0]), room), most) for index in indices]
            # A token that holds a stop text ends the search. One that takes several tokens is cut off afterwards.
            tokens = range(len(self.tokenizer))
            stops = [token for token in tokens if any(text and text in self._token_text(token) for text in until)]
            records = self._run(prompts, [*self._eos_ids, *stops], Searches(beams=(1,)))
            for number, index in enumerate(indices):
                ids = records[number, BEAM, 1].hypotheses[0].token_ids
                text = self.tokenizer.decode(ids, skip_special_tokens=True)
                texts[index] = postprocess_generated_text(text, list(until), None)
                self.cache_hook.add_partial("generate_until", requests[index].args, texts[index])
        return texts

    def _score(self, pairs: Sequence[tuple[list[int], list[int]]], searches: Searches) -> list[tuple[float, bool]]:
        """Each continuation's logprob, and whether the beam of `searches` starts with it."""
        by_prompt: dict[Ids, list[tuple[int, Ids]]] = defaultdict(list)
        is_causal = self.backend == "causal"
        for index, (context, continuation) in enumerate(pairs):
            if len(continuation) > (most := self.max_length if is_causal else MAX_OUTPUT_LENGTH):
                raise UserError(f"a continuation has {len(continuation):,} tokens, and the limit is {most:,}")
            ids = self._last(context or [self.prefix_token_id], self.max_length - (len(continuation) - 1) * is_causal)
            for start in range(0, len(continuation), MAX_OUTPUT_LENGTH):
                piece = tuple(continuation[start : start + MAX_OUTPUT_LENGTH])
                by_prompt[(*ids, *continuation[:start])].append((index, piece))
        pieces = [[piece for _, piece in own] for own in by_prompt.values()]
        prompts = [_Prompt(ids, max(map(len, own)), own) for ids, own in zip(by_prompt, pieces, strict=True)]
        # The engine needs a stop token, and no continuation may end early by holding it.
        unused = set(range(len(self.tokenizer))).difference(*(piece for own in pieces for piece in own))
        records, answers = (
            self._run(prompts, [min(unused, default=self.eot_token_id)], searches),
            [(0.0, True)] * len(pairs),
        )
        for line, own in enumerate(by_prompt.values()):
            greedy = records[line, BEAM, 1].hypotheses[0].token_ids if searches.beams else ()
            for number, (index, piece) in enumerate(own):
                logprob = records[line, REFERENCE, number].hypotheses[0].logprob
                answers[index] = answers[index][0] + logprob, answers[index][1] and greedy[: len(piece)] == piece
        return answers

    def _run(self, prompts: list[_Prompt], stops: list[int], searches: Searches) -> dict[tuple[int, str, int], Record]:
        if not prompts:
            return {}
        decoding = replace(self._decoding, max_length=max(prompt.max_length for prompt in prompts))
        tasks = [
            Task(
                line=n,
                source=str(n),
                searches=searches,
                references=tuple((i, str(i)) for i in range(len(each.continuations))),
            )
            for n, each in enumerate(prompts)
        ]
        with THREADS.borrowed():
            model: Any = copy.copy(self._model.bind(decoding, Clips()))
            model.codec = _TokenCodec(model.codec, prompts, list(dict.fromkeys(stops)), model.codec.max_length)
            configure_torch(model.device, decoding.dtype, self._tuning.threads)
            records = {record.key[1:]: record for record in assemble(model, decoding, self._tuning).run(tasks)}
        if reason := next((record.reason for record in records.values() if record.reason), None):
            raise UserError(f"a request of the harness cannot be answered: {reason}")
        return records

    def _last(self, ids: list[int], count: int) -> Ids:
        if len(ids) > count:
            _warn_once(f"a prompt is too long for {self.max_length:,} tokens, so its start is cut off, as `hf` does")
        return tuple(ids[-count:])


_warn_once = cache(log.warning)
