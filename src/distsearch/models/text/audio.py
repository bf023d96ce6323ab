"""An audio file as the samples that a speech model takes.

PyAV reads it. libsndfile would silently stop early in an MP3 file of variable bit rate that states no length.
"""

import io
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distsearch.records import Unsearchable, UserError

# Some of FFmpeg's others are playlists, which would have it open further files.
CONTAINERS = "wav,flac,mp3,mov,ogg,matroska,nistsphere"
_UNKNOWN_SIZE = 0x7FFF0000  # and more: what a program writes into a WAV header that it cannot go back to
_SLACK_BYTES = 64  # programs disagree on whether a WAV file's size counts its header
_SLACK_SECONDS = 0.06  # and on whether an MP3 file's length counts the encoder's padding
_WEBM_START, _WEBM_SEGMENT = bytes.fromhex("1a45dfa3"), bytes.fromhex("18538067")


def require_audio_library() -> None:
    if not find_spec("av"):
        raise UserError("a speech model needs PyAV to read audio: pip install av")


def read_samples(data: bytes, rate: int, max_samples: int) -> NDArray[np.float32]:
    """The mean of the channels, at `rate` samples a second. Raises Unsearchable rather than leave anything out."""
    import av

    try:
        with av.open(io.BytesIO(data), "r", options={"format_whitelist": CONTAINERS}, metadata_errors="ignore") as file:
            stream, resampler = file.streams.audio[0], av.AudioResampler("flt", rate=rate)
            stated, seconds, frames = _stated_seconds(file), 0.0, []
            for frame in file.decode(stream):
                seconds += frame.samples / frame.rate
                # An m4a file's last frame is filled up beyond the length that the file states.
                is_filled_up = "m4a" in file.format.name and 0 < seconds - stated < frame.samples / frame.rate
                if (stated if is_filled_up else seconds) * rate > max_samples + 1e-3:
                    length = f"{stated:,.2f} s" if stated else "too long"
                    raise Unsearchable(f"the clip is {length}; the limit is {max_samples / rate:g} s, so split it")
                frames += resampler.resample(frame)
            frames += resampler.resample(None)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise Unsearchable("the file cannot be read as WAV, FLAC, MP3, m4a, Ogg, Opus, WebM or SPHERE audio") from error
    if seconds < stated - _SLACK_SECONDS or _lacks_bytes(data):
        raise Unsearchable(f"the file is cut off after {seconds:.2f} s")
    if not frames:
        raise Unsearchable("the clip has no samples")
    samples: NDArray[np.float32] = np.concatenate([f.to_ndarray().reshape(f.samples, -1).mean(1) for f in frames])
    if not np.isfinite(samples).all():
        raise Unsearchable("the clip has samples that are not finite")
    return samples[:max_samples]


def _lacks_bytes(data: bytes) -> bool:
    """Whether a file is shorter than its headers say. FFmpeg reads these three kinds to wherever they stop."""
    if data.startswith(b"RIFF"):
        return len(data) + _SLACK_BYTES < int.from_bytes(data[4:8], "little") < _UNKNOWN_SIZE
    if data.startswith(b"OggS"):
        end = 0
        while data.startswith(b"OggS", end):  # a page: 26 bytes, a count, so many sizes, and the content
            content = end + 27 + int.from_bytes(data[end + 26 : end + 27])
            end = content + sum(data[end + 27 : content])
        return end > len(data)
    if data.startswith(_WEBM_START) and (at := data.find(_WEBM_SEGMENT, 0, 256)) > 0:
        width = 9 - data[at + 4].bit_length()  # the size's leading zeros say how many bytes it has
        unknown, content = (1 << 7 * width) - 1, at + 4 + width
        return len(data) - content < int.from_bytes(data[at + 4 : content]) & unknown < unknown
    return False


def _stated_seconds(file: Any) -> float:
    """0 if unknown. FFmpeg guesses the length of an MP3 file without a header, and gives it no start time."""
    stream = file.streams.audio[0]
    is_stated = stream.duration and (file.format.name != "mp3" or stream.start_time)
    return float(stream.duration * stream.time_base) if is_stated else 0.0
