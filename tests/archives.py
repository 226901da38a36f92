"""Small photo folders and clips, in which a label is a colour."""

import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks.dng import write_dng
from mmtopics.photos.media.files import is_raw
from mmtopics.photos.metadata.lists import FLAT
from mmtopics.photos.metadata.packet import Packet

COLOURS = {"=1+1": (220, 30, 30), "</script><b>&": (30, 200, 40), "Köln, Dom": (30, 40, 220)}
RED, GREEN, BLUE = COLOURS
# The pictures without keywords in the `trained_archive`.
NEW = {"new/a.jpg": (RED, GREEN), "new/b.jpg": (BLUE, BLUE)}
FIXTURES = Path(__file__).parent / "fixtures"


def halves(left, right, seed=0):
    pixels = np.hstack([np.tile(COLOURS[half], (40, 40, 1)) for half in (left, right)])
    noise = np.random.default_rng(seed).normal(0, 3, pixels.shape)
    return Image.fromarray(np.clip(pixels + noise, 0, 255).astype(np.uint8))


def colour(pixel):
    return min(COLOURS, key=lambda name: np.abs(np.subtract(COLOURS[name], pixel)).sum())


def packet(*labels):
    made = Packet()
    made.set_texts(FLAT.name, labels)
    return made.to_bytes()


def write_photo(path, left=RED, right=RED, keywords=(), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".heic":  # Always red and blue, since pi-heif has no encoder.
        shutil.copyfile(FIXTURES / "halves.heic", path)
    elif is_raw(path):
        write_dng(path, halves(left, right, seed))
    else:
        halves(left, right, seed).save(path, **({"xmp": packet(*keywords)} if keywords else {}))
    return path


def write_clip(path, pictures, codec="mpeg4", matrix=None, pixel_shape=None):
    """Each picture shows for two seconds. The matrix is (a, b, c, d) of the track's header."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        stream.codec_context.bit_rate = 2_000_000
        if pixel_shape:
            stream.codec_context.sample_aspect_ratio = Fraction(pixel_shape)
        for picture in pictures:
            for _ in range(50):
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    if matrix:
        content, (a, b, c, d) = bytearray(path.read_bytes()), 2**16 * np.array(matrix)
        at = content.index(b"tkhd") + 44
        content[at : at + 20] = np.array([a, b, 0, c, d], ">i4").tobytes()
        path.write_bytes(content)
    return path
