"""Single frames of a video, as a player shows them. One frame is held at a time."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from mmtopics.errors import InputError
from mmtopics.features.pictures import MAX_PIXELS, check_file

# A playlist under a video's name would otherwise make FFmpeg open whatever it lists.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,ogg,flv",
    "protocol_whitelist": "",
}
# In a format without an index, a seek can land after the time that it asks for.
_SEEK_EARLIER = 0, 3, 30, None


def duration(path: Path) -> float:
    """In seconds."""
    with _opened(path) as (container, stream):
        if stream.duration:
            return float(stream.duration * stream.time_base)
        if container.duration:
            return float(container.duration / 10**6)
        # A recording that was streamed to its file does not state its length.
        last = max((packet.pts or 0 for packet in container.demux(stream)), default=0)
        return max(float((last - (stream.start_time or 0)) * stream.time_base), 0.001)


def read_frame(path: Path, seconds: float) -> Image.Image:
    """The frame that is showing at this time, upright and with square pixels."""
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
                width = round(shown.width * (stream.sample_aspect_ratio or 1))
                picture = shown.to_image(width=max(width, 1), height=shown.height)
                return picture.rotate(shown.rotation, expand=True)  # type: ignore[no-any-return]
    raise InputError("truncated or damaged (it has no frame)")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    check_file(path)
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options=_OPTIONS) as container,
        ):
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError("it has no video that can be decoded")
            n_pixels = stream.codec_context.width * stream.codec_context.height
            if n_pixels * max(stream.sample_aspect_ratio or 1, 1) > MAX_PIXELS:
                raise InputError(
                    f"its frames are above the limit of {MAX_PIXELS // 10**6} megapixels"
                )
            yield container, stream
    except (av.FFmpegError, OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", error)
        if getattr(error, "errno", None) in (
            errno.EIO,
            errno.ESTALE,
            errno.ETIMEDOUT,
            errno.EACCES,
        ):
            raise InputError(f"cannot be read ({reason})") from error
        raise InputError(f"not a video, or damaged ({reason})") from error
