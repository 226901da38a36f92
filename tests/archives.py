"""Small photo folders and clips, in which a label is a colour."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

from mmtopics.io.xmp import Packet

COLOURS = {"=1+1": (220, 30, 30), "</script><b>&": (30, 200, 40), "Köln, Dom": (30, 40, 220)}
RED, GREEN, BLUE = COLOURS


def halves(left, right, seed=0):
    pixels = np.hstack([np.tile(COLOURS[half], (40, 40, 1)) for half in (left, right)])
    noise = np.random.default_rng(seed).normal(0, 3, pixels.shape)
    return Image.fromarray(np.clip(pixels + noise, 0, 255).astype(np.uint8))


def packet(*labels):
    made = Packet()
    for label in labels:
        made.add(label, None)
    return made.to_bytes()


def write_photo(path, left=RED, right=RED, keywords=(), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    halves(left, right, seed).save(path, **({"xmp": packet(*keywords)} if keywords else {}))
    return path


def write_clip(path, pictures, codec="mpeg4", rotation=0, pixel_shape=None):
    """Each picture shows for two seconds."""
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
    if rotation:  # A phone stores a quarter turn clockwise in the track's header.
        content, one = bytearray(path.read_bytes()), 2**16
        at = content.index(b"tkhd") + 44
        content[at : at + 20] = np.array([0, one, 0, -one, 0], ">i4").tobytes()
        path.write_bytes(content)
    return path
