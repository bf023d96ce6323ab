"""Where release 1 read a checkpoint differently, so that its records are never mixed with today's."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from distsearch.models.chat import CHAT_DATE, Chat
from distsearch.models.codec import TextCodec
from distsearch.models.generation import listed_ids
from distsearch.models.loading import has_adapter, load_text_side
from distsearch.models.sizes import rotation_switches
from distsearch.records import Decoding, UserError
from distsearch.records.settings import MAX_SOURCE_LENGTH


def first_difference(folder: Path, decoding: Decoding, has_references: bool) -> str | None:
    """Why release 1's records of this setup cannot be trusted, or None if today's would be the same."""
    if has_adapter(folder):
        return "release 1 did not record whether the model's adapter was in use"
    tokenizer, config, generation = load_text_side(folder)
    try:
        codec = TextCodec(tokenizer, config, generation, decoding)
    except UserError as error:
        return f"the checkpoint is now refused ({error})"
    differences = [*_in_prompts(codec, config, generation, decoding), *_in_outputs(codec, generation, decoding)]
    if any(switch < MAX_SOURCE_LENGTH + codec.max_length for switch in rotation_switches(config)):
        differences.append("scored outputs past longrope's threshold wrongly")
    if has_references and _references_differ(codec):
        differences.append("gave references other tokens than training does")
    return f"release 1 {differences[0]}" if differences else None


def _in_prompts(codec: TextCodec, config: Any, generation: Any, decoding: Decoding) -> Iterator[str]:
    tokenizer, target = codec.vocabulary.tokenizer, codec.languages.target_id
    if config.is_encoder_decoder:
        first = listed_ids(generation.decoder_start_token_id, generation.bos_token_id)[:1]
        if target is None:
            start = (*first, *listed_ids(generation.forced_bos_token_id))
        else:
            start = (target,) if type(tokenizer).__name__ == "MBartTokenizer" else (*first, target)
        if start != codec.frame.start:
            yield "started outputs with other tokens than training does"
    if codec.chat and codec.chat.wants_parts:
        yield "gave the chat template a message that it does not read"
    if codec.chat and codec.chat.prompt("a") != Chat(tokenizer, decoding, CHAT_DATE - timedelta(400, 4000)).prompt("a"):
        yield "put the day's date into the chat prompt"


def _in_outputs(codec: TextCodec, generation: Any, decoding: Decoding) -> Iterator[str]:
    vocabulary, tokenizer = codec.vocabulary, codec.vocabulary.tokenizer
    ends = listed_ids(generation.eos_token_id) or listed_ids(tokenizer.eos_token_id)
    ends = listed_ids(ends, tokenizer.eos_token_id if decoding.chat else None)
    if set(ends) != set(codec.eos_ids):
        yield "ended outputs at other tokens than training does"
    counted = set(filter(vocabulary.can_write, range(len(getattr(tokenizer, "target_encoder", tokenizer)))))
    proposed = counted.difference(listed_ids(tokenizer.pad_token_id, generation.pad_token_id)).union(codec.stop_ids)
    if shut_out := codec.output_ids - proposed:
        yield f"never proposed the token {vocabulary.name(min(shut_out))}"
    if extra := proposed - codec.output_ids:
        yield f"proposed {vocabulary.name(min(extra))}, which is no output token"
    words = (word for word in generation.bad_words_ids or () if len(word) == 1)
    if codec.banned_first_ids or not set(codec.banned_ids) <= set(listed_ids(*words, generation.suppress_tokens)):
        yield "ignored a ban in the generation config"
    if codec.frame.opening:
        yield f"left the start token {vocabulary.name(codec.frame.opening[0])} in the outputs' text"
    if any(vocabulary.tokens.get(i, str(token)) != str(token) for i, token in tokenizer.added_tokens_decoder.items()):
        yield "decoded outputs with the source's special tokens"


def _references_differ(codec: TextCodec) -> bool:
    tokenizer, text = codec.vocabulary.tokenizer, " ".join(codec.vocabulary.sample_words)
    if codec.chat:
        return tokenizer.eos_token_id not in (None, codec.eos_ids[0])
    if not codec.frame.start:
        return False
    labels, forced = tuple(tokenizer(text_target=text, verbose=False)["input_ids"]), codec.frame.start[1:]
    labels = labels[len(forced) :] if labels[: len(forced)] == forced else labels
    end = max((place for place, token in enumerate(labels) if token in codec.eos_ids), default=len(labels))
    return labels[:end] != codec.encode_output("a", text)[:-1]
