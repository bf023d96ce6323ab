"""Whisper's conventions. A source names an audio file, and the forced tokens name its language and the task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from distsearch.models.sizes import is_speech
from distsearch.models.text.audio import read_samples, require_audio_library
from distsearch.models.text.codec import TextCodec
from distsearch.models.text.framing import Frame
from distsearch.models.text.languages import Languages, checked_code
from distsearch.models.text.vocabulary import Ids
from distsearch.records import Context, Decoding, Unsearchable, UserError
from distsearch.records.context import Speech

ReadClip = Callable[[str], bytes]  # from a source to its audio file; raises OSError if there is none


def local_clip(path: str) -> bytes:
    return Path(path).read_bytes()


def codec_for(
    tokenizer: Any, config: Any, generation: Any, decoding: Decoding, read_clip: ReadClip = local_clip
) -> TextCodec:
    if is_speech(config):
        return SpeechCodec(tokenizer, config, generation, decoding, read_clip)
    return TextCodec(tokenizer, config, generation, decoding)


class SpeechCodec(TextCodec):
    OWN_KEYS = (
        *("is_multilingual", "lang_to_id", "task_to_id", "language", "task", "forced_decoder_ids", "alignment_heads"),
        *("no_timestamps_token_id", "prev_sot_token_id", "max_initial_timestamp_index"),
    )

    def __init__(self, processor: Any, config: Any, generation: Any, decoding: Decoding, read_clip: ReadClip) -> None:
        require_audio_library()
        if not hasattr(processor, "feature_extractor"):
            raise UserError("a speech model needs its WhisperProcessor in place of a tokenizer")
        if decoding.prompt or decoding.min_length_ratio or decoding.max_length_ratio:
            raise UserError("a speech model's source is no text: leave out the prompt and the length ratios")
        self._extractor = processor.feature_extractor
        self._encoder_positions: int = config.max_source_positions
        self._read_clip = read_clip
        super().__init__(processor.tokenizer, config, generation, decoding)

    def encode_source(self, source: str) -> Context:
        extractor, rate = self._extractor, self._extractor.sampling_rate
        try:
            data = self._read_clip(source)
        except OSError as error:
            raise Unsearchable(f"the audio file cannot be opened ({error.strerror or 'not found'})") from error
        samples = read_samples(data, rate, extractor.n_samples)
        features = extractor(samples, sampling_rate=rate, return_tensors="pt").input_features[0]
        speech = Speech(features.to(torch.float32), self._encoder_positions)
        return Context((), self.frame.start, 1, self.max_length, speech=speech)

    def encode_output(self, source: str, text: str) -> Ids:
        """Whisper starts a transcript with a space."""
        return (*self._encode(f" {text.lstrip()}" if text else "", add_special_tokens=False), self.stop_ids[0])

    def warnings(self, sources: Sequence[str]) -> list[str]:
        return []

    def _choose_languages(self, tokenizer: Any, generation: Any) -> Languages:
        return Languages(tokenizer)

    def _find_frame(self, config: Any, generation: Any) -> Frame:
        ids = {token: i for i, token in self.vocabulary.tokens.items()}
        names = ["startoftranscript", *self._language_and_task(ids, config, generation), "notimestamps"]
        return Frame(tuple(ids[f"<|{name}|>"] for name in names), end=self._tokenizer.eos_token_id)

    def _language_and_task(self, ids: dict[str, int], config: Any, generation: Any) -> list[str]:
        from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

        source, target = self._decoding.source_lang, self._decoding.target_lang
        # English-only checkpoints have the language tokens too, but one token fewer in all.
        if not getattr(generation, "is_multilingual", config.vocab_size != 51_864):
            if {source, target} - {None, "en"}:
                raise UserError("this model knows only English: leave out the language codes")
            return []
        saved = str(getattr(generation, "language", None) or "").strip("<|>").lower()
        codes = [code for code in LANGUAGES if f"<|{code}|>" in ids]
        source = checked_code(source or TO_LANGUAGE_CODE.get(saved, saved) or None, codes, "--source-lang")
        if target not in (None, source, "en"):
            raise UserError(f"Whisper translates only into English, so --target-lang must be {source} or en")
        translates = target != source if target else getattr(generation, "task", None) == "translate"
        return [source, "translate" if translates else "transcribe"]
