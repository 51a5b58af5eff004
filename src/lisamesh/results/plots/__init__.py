"""The report's figures. Each function returns a matplotlib Figure."""

from .data import chirp_tracks, noise, residual, spectrogram
from .posterior import corner
from .signal import snr_growth, whitened
from .sky import sky_map, sky_modes, sky_zoom
from .stages import stages

__all__ = [
    "chirp_tracks",
    "corner",
    "noise",
    "residual",
    "sky_map",
    "sky_modes",
    "sky_zoom",
    "snr_growth",
    "spectrogram",
    "stages",
    "whitened",
]
