"""Medians, intervals and sky modes of a posterior, and the tables that show them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ..arrays import Array
from ..physics.constants import DAY, HOUR
from ..physics.frames import SKY_MODES, Orientation, direction, sky_mode_index
from .records import Results, SourceResult

UNITS = {
    **dict.fromkeys(("chirp_mass", "mass_1", "mass_2"), "Msun"),
    **dict.fromkeys(("mass_ratio", "spin_1z", "spin_2z"), ""),
    "luminosity_distance": "Mpc",
    **dict.fromkeys(("iota", "psi", "phase", "ecliptic_longitude", "ecliptic_latitude"), "rad"),
    **dict.fromkeys(("coalescence_time", "lisa_time"), "s"),
    **dict.fromkeys(("lisa_longitude", "lisa_latitude", "lisa_psi"), "rad"),
}
_PERIODS = {"psi": np.pi, "lisa_psi": np.pi} | dict.fromkeys(
    ("phase", "ecliptic_longitude", "lisa_longitude"), 2 * np.pi
)


def unbroken(samples: Array, name: str) -> Array:
    """A column. An angle with a peak across its seam is cut at its widest gap instead."""
    values, period = samples[name], _PERIODS.get(name)
    if period:
        ordered = np.sort(values)
        gaps = np.diff(ordered, append=ordered[0] + period)
        if gaps[-1] < 0.005 * period and gaps.max() > 0.02 * period:
            return np.where(values > ordered[np.argmax(gaps)], values - period, values)
    return values


def sky_modes(columns: Mapping[str, Array], best: int) -> list[dict[str, Any]]:
    """The weight and mean position of each of the eight modes, counted from sample `best`."""
    longitude, latitude = columns["lisa_longitude"], columns["lisa_latitude"]
    index = sky_mode_index(longitude, latitude, Orientation(longitude[best], latitude[best], 0))
    towards = direction(columns["ecliptic_longitude"], columns["ecliptic_latitude"])
    modes = []
    for k, (reflection, turns) in enumerate(SKY_MODES):
        x, y, z = towards[:, index == k].sum(axis=1)
        weight = float(np.mean(index == k))
        modes.append(
            {
                "reflection": reflection,
                "quarter_turns": turns,
                "weight": weight,
                "ecliptic_longitude": np.arctan2(y, x) % (2 * np.pi) if weight else None,
                "ecliptic_latitude": np.arctan2(z, np.hypot(x, y)) if weight else None,
            }
        )
    return modes


def _interval_table(samples: Array) -> Table:
    table = Table("parameter", "median", "5%", "95%", "unit", box=None, header_style="bold")
    for column in table.columns[1:4]:
        column.justify = "right"
    for name, unit in UNITS.items():
        median, low, high = np.quantile(unbroken(samples, name), [0.5, 0.05, 0.95])
        if high - low > 1e-13 * abs(median):
            digits = int(np.clip(2 - np.floor(np.log10(high - low)), 0, 12))
            table.add_row(name, *(f"{value:.{digits}f}" for value in (median, low, high)), unit)
        else:
            table.add_row(name, f"{median:.10g}", "fixed", "", unit)
    return table


def _describe(source: SourceResult, end: float) -> Iterator[RenderableType]:
    fit, rate = source.best_fit, source.false_alarm_rate
    time = fit["lisa_time"]
    late = f", {(time - end) / DAY:.3g} days after the data end" if time > end else ""
    yield Text(f"\n{source.id}: SNR {source.snr:.1f}, merging at {time:.0f} s{late}", "bold")
    if rate is not None and rate > 1e-10:
        yield Text(f"Noise alone gives as much once in {1 / rate:.2g} years.")
    if source.samples is None:
        yield Text(
            "Best fit: masses {mass_1:.4g} and {mass_2:.4g} Msun at {luminosity_distance:.0f} Mpc, "
            "longitude {ecliptic_longitude:.2f}, latitude {ecliptic_latitude:.2f}".format(**fit)
        )
    if source.samples is not None:
        if side := source.checks.get("side_of_gap"):
            yield Text(f"There is a gap at its merger. Only the data {side} that gap are used.")
        yield _interval_table(source.samples)
        for mode in sorted(source.sky_modes, key=lambda mode: -mode["weight"]):
            if mode["weight"] >= 0.005:
                place = "longitude {ecliptic_longitude:.3f}, latitude {ecliptic_latitude:.3f}"
                yield Text(f"Sky mode with weight {mode['weight']:.2f} at {place.format(**mode)}")
        yield Text(
            f"{source.checks['effective_samples']:.0f} effective samples; ln L good to "
            f"{source.checks['log_likelihood_error']:.3f}; "
            f"ln Z = {source.log_evidence:.2f} ± {source.log_evidence_error:.2f}"
        )
    yield from (Text(f"Warning: {warning}", "yellow") for warning in source.warnings)


def _noise_in_words(data: Mapping[str, Any]) -> str:
    confusion = f"{'with' if data['noise']['confusion'] else 'without'} confusion noise"
    return {
        "measured": "The noise was measured from the data"
        + (f", with {data['lines']} lines." if data["lines"] else "."),
        "table": "The noise is the table's.",
        "model": f"The noise is the given model, {confusion}.",
        "absent": "The data show no noise. The posteriors are those that the noise model implies.",
    }[data["noise_origin"]]


def summary(results: Results) -> Iterator[RenderableType]:
    data, count = results.data, len(results.sources)
    yield Text(
        f"{count or 'No'} merger{'' if count == 1 else 's'} in {data['duration'] / DAY:.1f} days "
        f"of TDI {data['detector']['tdi_generation']}, "
        f"{1e3 * data['low']:.3g} to {1e3 * data['high']:.3g} mHz. {_noise_in_words(data)}"
    )
    if gains := data["waveform_comparison"]:
        listed = ", ".join(f"{name} {gain:+.0f}" for name, gain in gains.items())
        yield Text(f"The waveform is {data['waveform']}. In ln L, the fits gave {listed}.")
    yield from (Text(assumption, "yellow") for assumption in data["assumptions"])
    for source in results.sources:
        yield from _describe(source, data["start"] + data["duration"])
    for miss in results.near_misses:
        time = miss["best_fit"]["lisa_time"]
        yield Text(f"\nNear miss: SNR {miss['snr']:.1f} at {time:.0f} s. {miss['reason']}")
    if glitches := results.glitches:
        hours = sum(glitch["end"] - glitch["start"] for glitch in glitches) / HOUR
        yield Text(
            f"\nGlitches taken out: {len(glitches)}, over {hours:.1f} hours, with SNRs up to "
            f"{max(glitch['snr'] for glitch in glitches):.0f}. See the catalogue."
        )
    for glitch in (glitch for glitch in glitches if glitch["doubtful"]):
        yield Text(
            "The burst of SNR {snr:.0f} at {time:.0f} s fits neither a glitch's usual shapes nor a "
            "merger well. It was masked.".format(**glitch),
            "yellow",
        )
    if unexplained := sum(track["source"] is None for track in results.tracks):
        yield Text(f"\nTracks or bursts that no merger explains: {unexplained}. See the catalogue.")
