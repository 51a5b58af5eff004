"""Stage 1: tracks in the spectrogram, found in fixed time bins, followed in shrinking ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..arrays import Array
from ..data.noise_estimate import NoiseEstimate
from ..data.record import TdiRecord
from ..physics.constants import DAY, HOUR, SOLAR_MASS
from ..physics.waveforms import frequency_at, time_to_merger
from .chirp_law import Chirp, fit_chirp, leading_order
from .dechirping import sharpened
from .spectrogram import PEAK, THRESHOLD, Spectrogram, peaks_near

_DURATIONS = (HOUR, 4 * HOUR, 16 * HOUR)  # of the first pass's time bins
_LONGEST_BIN, _SHRINK = 2 * DAY, 1.5
_FEWEST_PEAKS, _FEWEST_POINTS = 3, 5  # to seed the second pass, and to make a chirp
_FOLLOWING = 0.75 * THRESHOLD  # the second pass looks in few places, so it can go lower
_GUIDES = 10  # points that predict the next; over more, a leading-order law bends wrongly
_MISSES = 3  # in a row, that end a track
_LAST_FREQUENCY = 0.0095  # times the chirp mass in seconds: equal masses' last stable orbit
_SCATTER = 0.35  # of a chirp's points, in frequency bins
_LONE_POWER, _LONG_RIDGE = 35.0, 8  # either makes something that fits no chirp worth listing


@dataclass(eq=False)
class Track:
    """`kind` is "chirp", or else "track" or "burst" as it is long or short."""

    kind: str
    points: Array  # with the fields of PEAK
    chirp: Chirp | None = None  # fitted to A and E together
    channels: dict[str, Chirp] = field(default_factory=dict)


def _ridges(peaks: Array) -> list[Array]:
    """Indices of the peaks that are joined by short steps, for each length of time bin."""
    bins = peaks["time"] / peaks["duration"], peaks["frequency"] * peaks["duration"] / 4
    places = np.column_stack([*bins, 10 * np.log(peaks["duration"])])
    pairs = KDTree(places).query_pairs(1.01, np.inf, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(peaks),) * 2)
    labels = connected_components(graph, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(peaks) else []


def _on_one_chirp(peaks: Array) -> Array:
    """The most peaks that lie on a leading-order chirp through two of them.

    Tracks that cross are joined in one ridge, and come apart here.
    """
    if len(peaks) < _FEWEST_PEAKS:
        return peaks
    times, left = peaks["time"], time_to_merger(peaks["frequency"], 1.0)
    tried = np.unique(np.linspace(0, len(peaks) - 1, 24).astype(int))
    one, two = (tried[side] for side in np.triu_indices(len(tried), 1))
    rising = (times[two] > times[one]) & (left[two] < left[one])
    one, two = one[rising, None], two[rising, None]
    lines = left[one] + (left[two] - left[one]) / (times[two] - times[one]) * (times - times[one])
    errors = (frequency_at(np.maximum(lines, 1e-9), 1.0) - peaks["frequency"]) * peaks["duration"]
    scores = np.maximum(1 - (errors / 0.5) ** 2, 0)
    return peaks[scores[np.argmax(scores.sum(axis=1))] > 0] if len(one) else peaks[:0]


def _columns(points: Array) -> tuple[Array, Array, Array]:
    ordered = np.sort(points, order="time")
    return ordered["time"], ordered["frequency"], ordered["duration"]


def _point_near(
    record: TdiRecord, noise: NoiseEstimate, time: float, frequency: float, duration: float
) -> Array | None:
    """A peak that is off the track is an outlier, unless a shorter time bin brings it back."""
    for length in (duration, duration / _SHRINK):
        peaks = peaks_near(record, noise, time, frequency, length)
        if peaks is None or peaks["power"][2] < _FOLLOWING:
            continue
        if abs(peaks["frequency"][2] - frequency) * length < 1:
            return peaks
    return None


def _follow(record: TdiRecord, noise: NoiseEstimate, seed: Array) -> Array:
    """The second pass, out from a seed both ways. Shape (points, 3), for A, E and both."""
    found: list[Array] = []
    middle = float(np.median(seed["time"]))
    for way in (1, -1):  # the louder way first, whose points then guide the other
        time, misses = middle, 0
        while misses < _MISSES:
            known = np.array([point[2] for point in found], PEAK)
            known = np.append(known, seed) if len(known) < 2 * _FEWEST_POINTS else known
            nearest = known[np.argsort(np.abs(known["time"] - time))[:_GUIDES]]
            law = leading_order(*_columns(nearest))
            if not law or time >= law.lisa_time:
                break
            left = law.lisa_time - time
            frequency = frequency_at(left, law.chirp_mass)
            if frequency * law.chirp_mass * SOLAR_MASS > _LAST_FREQUENCY:
                break
            # Bins shrink until the frequency moves by under one bin from each to the next.
            longest = min(np.sqrt(16 * left / (3 * frequency)), _LONGEST_BIN)
            shrinks = np.ceil(np.log(_LONGEST_BIN / longest) / np.log(_SHRINK))
            duration = _LONGEST_BIN / _SHRINK**shrinks
            peaks = _point_near(record, noise, time, frequency, duration)
            misses = misses + 1 if peaks is None else 0
            if peaks is not None and (way > 0 or time != middle):
                found.append(peaks)
            time += way * duration / 2
    return np.array(found, PEAK).reshape(-1, 3)


def _as_chirp(points: Array) -> Track | None:
    points = points[np.argsort(points["time"][:, 2])]
    both = points[:, 2]
    if len(both) < _FEWEST_POINTS or not (fit := fit_chirp(*_columns(both))):
        return None
    kept = np.isfinite(fit[1])
    sweep = np.sum(np.diff(both["frequency"][kept]) * both["duration"][kept][1:])
    enough = kept.sum() >= _FEWEST_POINTS and both["power"][kept].sum() > 3 * _LONE_POWER
    if not enough or np.nanstd(fit[1]) > _SCATTER or sweep < 2:
        return None
    track = Track("chirp", both[kept], fit[0])
    for name, own in zip("AE", points[kept].T, strict=False):
        if alone := fit_chirp(*_columns(own[own["power"] > _FOLLOWING / 2])):
            track.channels[name] = alone[0]
    return track


def _claimed(peaks: Array, track: Track) -> Array:
    """Which peaks lie on this track's chirp or on its merger."""
    if not (chirp := track.chirp):
        return np.zeros(len(peaks), bool)
    slack = 0.5 * peaks["duration"] + 0.3 * (chirp.lisa_time - track.points["time"][-1])
    low, high = (chirp.frequency(peaks["time"] + side * slack) for side in (-1, 1))
    width, since = 3 / peaks["duration"] + 0.03 * low, peaks["time"] - chirp.lisa_time
    inspiral = (
        (since < 0) & (peaks["frequency"] > low - width) & (peaks["frequency"] < high + width)
    )
    return inspiral | (np.abs(since) < slack + 300 * chirp.chirp_mass * SOLAR_MASS)


def _leftovers(peaks: Array) -> list[Track]:
    """Loud or long ridges, joined where they overlap in time."""
    ridges = [peaks[ridge] for ridge in _ridges(peaks)]
    ridges = [r for r in ridges if r["power"].max() > _LONE_POWER or len(r) >= _LONG_RIDGE]
    events: list[Array] = []
    until = -np.inf
    for ridge in sorted(ridges, key=lambda ridge: np.min(ridge["time"] - ridge["duration"] / 3)):
        if np.min(ridge["time"] - ridge["duration"] / 3) < until:
            events[-1] = np.append(events[-1], ridge)
        else:
            events.append(ridge)
        until = max(until, np.max(ridge["time"] + ridge["duration"] / 3))
    tracks = []
    for event in events:
        sharpest = event[event["duration"] == event["duration"][np.argmax(event["power"])]]
        long = len(np.unique(sharpest["time"])) > 4
        tracks.append(Track("track" if long else "burst", np.sort(sharpest, order="time")))
    return tracks


def _sharpen(record: TdiRecord, noise: NoiseEstimate, track: Track) -> None:
    """The last pass's fit is kept only if it still follows the track's points."""
    if track.chirp:
        chirp, points = sharpened(record, noise, track.chirp, track.points), track.points
        errors = (points["frequency"] - chirp.frequency(points["time"])) * points["duration"]
        if np.sqrt(np.mean(errors**2)) < _SCATTER and chirp.lisa_time > points["time"][-1]:
            track.chirp = chirp


def find_tracks(record: TdiRecord, noise: NoiseEstimate, sharpen: bool = True) -> list[Track]:
    """In order of their last point."""
    durations = [d for d in _DURATIONS if 32 * record.step <= d <= record.end - record.start]
    found = [Spectrogram.of(record, noise, duration).peaks() for duration in durations]
    peaks = np.concatenate([np.empty(0, PEAK), *found])
    free, tracks = np.ones(len(peaks), bool), list[Track]()
    ridges = [ridge for ridge in _ridges(peaks) if len(ridge) >= _FEWEST_PEAKS]
    for ridge in sorted(ridges, key=lambda ridge: -np.log(peaks["power"][ridge]).sum()):
        while len(seed := _on_one_chirp(peaks[ridge[free[ridge]]])) >= _FEWEST_PEAKS:
            if not (track := _as_chirp(_follow(record, noise, seed))):
                break
            # A piece that an earlier track missed leads back to that same track.
            if not any(_claimed(track.points, other).mean() > 0.7 for other in tracks):
                tracks.append(track)
            before = free[ridge].sum()
            free &= ~_claimed(peaks, track)
            if free[ridge].sum() == before:
                break
    for track in tracks if sharpen else []:
        _sharpen(record, noise, track)
    return sorted(tracks + _leftovers(peaks[free]), key=lambda track: track.points["time"][-1])


def is_masked(track: Track, glitches: Sequence[Mapping[str, Any]]) -> bool:
    """Whether it is no chirp, and its loudest time bin holds one of these glitches."""
    top = track.points[np.argmax(track.points["power"])]
    return not track.chirp and any(
        max(glitch["start"] - top["time"], top["time"] - glitch["end"]) < top["duration"] / 2
        for glitch in glitches
    )


def distance_to_merger(track: Track, point: Array) -> float:
    """Under 1 if the track could be that of the merger at this point of the F-statistic."""
    times, frequencies, durations = _columns(track.points)
    chirp, left = np.exp(point[0]), point[4] - times
    lasting = 500 * chirp * SOLAR_MASS
    if track.chirp:
        slack = track.chirp.lisa_time - times[-1] + lasting
        by_time = (track.chirp.lisa_time - point[4]) / slack
        return float(np.hypot(by_time, np.log(track.chirp.chirp_mass / chirp)))
    by_time = np.abs(left) / (durations + lasting)
    by_frequency = np.abs(frequencies - frequency_at(np.maximum(left, 1), chirp))
    by_frequency /= 1 / durations + 0.2 * frequencies
    return float(np.median(np.where(left > 0, np.minimum(by_time, by_frequency), by_time)))
