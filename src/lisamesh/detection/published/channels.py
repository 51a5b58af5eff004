"""Stage 1 on X, Y and Z, one at a time, and the mean of the three fits."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...data.noise_estimate import NoiseEstimate
from ...data.record import TdiRecord
from ...physics.constants import HOUR
from ...physics.detector import XYZ_TO_AET
from ..chirp_law import Chirp, fit_chirp
from ..tracks import Track, distance_to_merger, find_tracks


def michelson(channels: Array, name: str) -> Array:
    return XYZ_TO_AET[:, "XYZ".index(name)] @ channels


def alone(record: TdiRecord, noise: NoiseEstimate, name: str) -> tuple[TdiRecord, NoiseEstimate]:
    """X, Y or Z and its noise in the place of A, with nothing in E and T."""
    weighting, record = (
        noise.weighting,
        replace(record, channels=np.outer([1, 0, 0], michelson(record.channels, name))),
    )
    f = np.geomspace(weighting.low / 4, weighting.high, 400)
    spectra, factors = weighting.spectra(f), weighting.correction(f)
    factors[0] *= XYZ_TO_AET[:, "XYZ".index(name)] ** 2 @ spectra / spectra[0]
    correction = replace(weighting.correction, frequencies=f, factors=factors)
    return record, replace(noise, weighting=replace(weighting, correction=correction))


def channel_tracks(record: TdiRecord, noise: NoiseEstimate, name: str) -> list[Track]:
    """The chirps in one channel, refitted with the same weight for every point."""
    tracks = []
    for track in find_tracks(*alone(record, noise, name), sharpen=False):
        times, frequencies = track.points["time"], track.points["frequency"]
        if track.chirp and (fit := fit_chirp(times, frequencies, np.full(len(times), HOUR))):
            tracks.append(Track("chirp", track.points[np.isfinite(fit[1])], fit[0]))
    return tracks


def as_point(chirp: Chirp) -> Array:
    return np.array([*np.log([chirp.chirp_mass, chirp.mass_ratio]), 0, 0, chirp.lisa_time])


def averaged_tracks(record: TdiRecord, noise: NoiseEstimate) -> list[tuple[Track, dict[str, Any]]]:
    """Each binary's track, loudest first, with each channel's count of points and Σ (f - law)²."""
    found = [(name, track) for name in "XYZ" for track in channel_tracks(record, noise, name)]
    found.sort(key=lambda pair: -pair[1].points["power"].sum())
    binaries = []
    while found and (loudest := found[0][1].chirp):
        same = [pair for pair in found if distance_to_merger(pair[1], as_point(loudest)) < 1]
        found = [pair for pair in found if pair not in same]
        fits, table = {}, {}
        for name, track in sorted(dict(same[::-1]).items()):
            if chirp := track.chirp:
                errors = track.points["frequency"] - chirp.frequency(track.points["time"])
                fits[name] = chirp
                table[name] = {"points": len(errors), "sum_of_squares": float(errors @ errors)}
        mean = Chirp(*np.mean(list(fits.values()), axis=0).tolist())
        points = np.sort(np.concatenate([track.points for _, track in same]), order="time")
        binaries.append((Track("chirp", points, mean, fits), table))
    return binaries
