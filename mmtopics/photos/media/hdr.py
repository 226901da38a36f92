"""Tone mapping of high dynamic range (HDR) pictures, which otherwise look grey and washed out."""

import numpy as np
from jaxtyping import Float, UInt, UInt8

# The two HDR transfer functions, as ITU-T H.273 numbers them in video and HEIF files.
PQ, HLG = 16, 18

# In cd/m²: a sheet of white paper (ITU-R BT.2408), and the screen that HLG is made for.
_WHITE, _HLG_PEAK = 203, 1000
# Light up to this share of white is kept as it is. The rest is squeezed into what remains.
_KNEE = 0.6
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
# From BT.2020's primaries to those of BT.709 and sRGB (ITU-R BT.2407).
_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_ROWS_AT_ONCE = 256


def tone_mapped(
    pixels: UInt[np.ndarray, "height width 3"], transfer: int
) -> UInt8[np.ndarray, "height width 3"]:
    """sRGB pixels from 8-bit or 16-bit ones in BT.2020's primaries, coded by `PQ` or `HLG`."""
    signals = np.linspace(0, 1, np.iinfo(pixels.dtype).max + 1)
    light_of = (_pq_light if transfer == PQ else _hlg_light)(signals).astype(np.float32)
    code_of = np.rint(255 * _srgb_signal(np.linspace(0, 1, 2**14))).astype(np.uint8)
    shown = np.empty(pixels.shape, np.uint8)
    for start in range(0, len(pixels), _ROWS_AT_ONCE):
        light = light_of[pixels[start : start + _ROWS_AT_ONCE]]
        if transfer == HLG:  # HLG codes the scene's light, to which a screen adds contrast.
            light *= _HLG_PEAK * (light @ _LUMINANCE)[..., None] ** 0.2
        light = _rolled_off(np.maximum(light @ _TO_SRGB.T / _WHITE, 0))
        shown[start : start + _ROWS_AT_ONCE] = code_of[(light * (len(code_of) - 1)).astype(int)]
    return shown


def _pq_light(signal: Float[np.ndarray, " levels"]) -> Float[np.ndarray, " levels"]:
    """The light in cd/m² that each PQ signal stands for (ITU-R BT.2100, table 4)."""
    root = signal ** (32 / 2523)
    ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
    return np.asarray(10_000 * ratio ** (16384 / 2610))


def _hlg_light(signal: Float[np.ndarray, " levels"]) -> Float[np.ndarray, " levels"]:
    """The light, from 0 to 1, that each HLG signal stands for (ITU-R BT.2100, table 5)."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    return np.asarray(np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12))


def _rolled_off(light: Float[np.ndarray, "rows width 3"]) -> Float[np.ndarray, "rows width 3"]:
    """Bring highlights under 1. A pixel's channels are scaled alike, which keeps its hue."""
    brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2])
    excess = np.maximum(brightest - _KNEE, 0)
    squeezed = _KNEE + excess / (1 + excess / (1 - _KNEE))
    return np.asarray(light * (squeezed / (_KNEE + excess))[..., None])


def _srgb_signal(light: Float[np.ndarray, " levels"]) -> Float[np.ndarray, " levels"]:
    return np.asarray(
        np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    )
