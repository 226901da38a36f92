"""Single frames of a video, as a player shows them. One frame is held at a time."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmtopics.errors import InputError
from mmtopics.photos.media import files, hdr

# A playlist under a video's name would otherwise make FFmpeg open whatever it lists.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,ogg,flv",
    "protocol_whitelist": "",
}
# In a format without an index, a seek can land after the time that it asks for. So we try again
# this many seconds earlier, and finally (None) from the start.
_SEEK_EARLIER = 0, 3, 30, None
# A text field does not state its encoding, and need not be UTF-8.
_KEEP_BYTES = "surrogateescape"
_DISK_FAULTS = errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EACCES


def duration(path: Path) -> float:
    """The video's length in seconds."""
    with _opened(path) as (container, stream):
        if stream.duration:
            return float(stream.duration * stream.time_base)
        if container.duration:
            return float(container.duration / 10**6)
        # A recording that was streamed to its file does not state its length.
        last = max((packet.pts or 0 for packet in container.demux(stream)), default=0)
        return max(float((last - (stream.start_time or 0)) * stream.time_base), 0.001)


def read_frame(path: Path, seconds: float) -> Image.Image:
    """The frame that is showing at this time: upright, in sRGB and with square pixels."""
    for earlier in _SEEK_EARLIER:
        with _opened(path) as (container, stream):
            start, shown = stream.start_time or 0, None
            target = start + seconds / stream.time_base
            if earlier is not None and seconds > earlier:
                container.seek(int(target - earlier / stream.time_base), stream=stream)
            for frame in container.decode(stream):
                if frame.pts is not None and frame.pts > target:
                    shown = shown or (frame if earlier is None else None)
                    break
                shown = frame
            if shown is not None:
                width = max(round(shown.width * (stream.sample_aspect_ratio or 1)), 1)
                return _upright(_in_srgb(shown, width), shown)
    raise InputError("truncated or damaged (it has no frame)")


def tags(path: Path) -> dict[str, bytes]:
    """The text fields of the file and its video stream, undecoded, by their names in lower case."""
    with _opened(path) as (container, stream):
        fields = {**stream.metadata, **container.metadata}
        return {name.lower(): text.encode(errors=_KEEP_BYTES) for name, text in fields.items()}


def _in_srgb(frame: Any, width: int) -> Image.Image:
    if frame.color_trc not in (hdr.PQ, hdr.HLG):
        return frame.to_image(width=width, height=frame.height)  # type: ignore[no-any-return]
    pixels = frame.to_ndarray(width=width, height=frame.height, format="rgb48le")
    return Image.fromarray(hdr.tone_mapped(pixels, frame.color_trc))


def _upright(picture: Image.Image, frame: Any) -> Image.Image:
    """Apply the display matrix, by which a phone says how to turn and mirror its frames."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return picture
    # A player shows the point (x, y) at (a x + c y, b x + d y).
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2] / 2**16
    if a * d < b * c:
        picture = picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return picture.rotate(round(-np.degrees(np.arctan2(b, a))), expand=True)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream. A decoder's error becomes an InputError."""
    import av

    files.check_file(path)
    # After version 18, PyAV always keeps the bytes, and takes no such argument.
    is_strict = hasattr(av.container.Container, "metadata_errors")
    for_text: Any = {"metadata_errors": _KEEP_BYTES} if is_strict else {}
    try:
        with path.open("rb") as file, av.open(file, "r", options=_OPTIONS, **for_text) as container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError("it has no video that can be decoded")
            n_pixels = stream.codec_context.width * stream.codec_context.height
            if n_pixels * max(stream.sample_aspect_ratio or 1, 1) > files.MAX_PIXELS:
                raise files.too_large(files.MAX_PIXELS)
            yield container, stream
    except (av.FFmpegError, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None) in _DISK_FAULTS:
            raise files.unreadable(error) from error
        reason = getattr(error, "strerror", error)
        raise InputError(f"not a video, or damaged ({reason})") from error
