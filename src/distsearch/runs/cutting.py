"""Cutting a stretch out of a recording of any length. Only the stretch and a moment before it are decoded."""

import io
from collections.abc import Iterator
from itertools import accumulate, chain, islice
from statistics import median_low
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from distsearch.corpus.stretches import Stretch
from distsearch.records import Unsearchable

# The same as in models/audio.py. Some of FFmpeg's others are playlists, which would have it open further files.
CONTAINERS = "wav,flac,mp3,mov,ogg,matroska,nistsphere"
MAX_SECONDS = 600  # far above any model's limit, which the model applies
_RUN_UP_SECONDS = 1.0  # a lossy decoder's samples depend on the frames before them
_TIMED_FRAMES = 31  # WebM rounds a frame's time, and Vorbis gets some wrong, so several say where a seek landed
_ROUNDING_SECONDS = 0.06  # manifests round a file's length, some to a tenth of a second
_OVERSHOOT_SECONDS = 0.5  # how far past its recording's end Kaldi lets a segment go

Samples = NDArray[np.float32]


def cut(file: BinaryIO, stretch: Stretch) -> bytes | None:
    """The stretch as a WAV file of one channel, or None if it is the whole recording. Raises Unsearchable."""
    import av
    from scipy.io import wavfile

    start, end = stretch.start or 0.0, stretch.end
    if end is not None and end <= start:
        raise Unsearchable("the stretch is empty: it does not end after its start")
    too_long = Unsearchable(f"the stretch is over {MAX_SECONDS} s long; give its times in seconds, or split it")
    if stretch.start is not None and end is not None and end - start > MAX_SECONDS:
        raise too_long
    try:
        with av.open(file, "r", options={"format_whitelist": CONTAINERS}, metadata_errors="ignore") as recording:
            rate = recording.streams.audio[0].rate
            wanted = MAX_SECONDS if end is None else min(end - start, MAX_SECONDS)
            samples = _samples(recording, start, round((wanted + _ROUNDING_SECONDS) * rate) + 1)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise Unsearchable("the stretch cannot be read: the file is damaged, too short or no audio") from error
    found = len(samples) / rate
    if found > MAX_SECONDS and wanted == MAX_SECONDS:
        raise too_long
    if not found or (end is not None and stretch.start is not None and found < end - start - _OVERSHOOT_SECONDS):
        raise Unsearchable("the recording ends before the stretch does; check the file, and that times are in seconds")
    if not start and found <= wanted + _ROUNDING_SECONDS:
        return None
    wavfile.write(wav := io.BytesIO(), rate, samples[: round(wanted * rate)])
    return wav.getvalue()


def _samples(recording: Any, start: float, count: int) -> Samples:
    """The mean of the channels: `count` samples from `start` on, or as many as there are."""
    import av

    as_floats, pieces = av.AudioResampler("flt"), [np.zeros(0, np.float32)]
    for skipped, frame in _frames_from(recording, start):
        for floats in as_floats.resample(frame):
            pieces.append(np.asarray(floats.to_ndarray()).reshape(floats.samples, -1).mean(1)[skipped:][:count])
            count -= len(pieces[-1])
        if not count:
            break
    return np.concatenate(pieces)


def _frames_from(recording: Any, start: float) -> Iterator[tuple[int, Any]]:
    """Each frame that reaches past `start`, after the number of its samples that lie before."""
    stream = recording.streams.audio[0]
    frames = recording.decode(stream)
    if (first := next(frames, None)) is None:
        return
    position, frames = 0, chain([first], frames)
    # Shorten, which packs some SPHERE files, can only be decoded from the beginning.
    if start > 2 * _RUN_UP_SECONDS and stream.codec_context.name != "shorten":
        recording.seek(first.pts + int((start - _RUN_UP_SECONDS) / stream.time_base), stream=stream)
        frames = recording.decode(stream)
        if not (landed := list(islice(frames, _TIMED_FRAMES))):
            return
        counted = zip(landed, accumulate((frame.samples for frame in landed), initial=0), strict=False)
        position = median_low(round((frame.time - first.time) * stream.rate) - count for frame, count in counted)
        frames = chain(landed, frames)
    if (before := round(start * stream.rate) - position) < 0:
        raise Unsearchable("the file's index is wrong, so the stretch cannot be found; save it again as FLAC")
    for frame in frames:
        if before < frame.samples:
            yield before, frame
        before = max(0, before - frame.samples)
