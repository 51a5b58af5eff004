"""Remake the meshfree paper's figures and tables.

    python examples/meshfree_paper.py OUT [--only patterns errors bands noise]

Tables are printed and figures are written to OUT. `bands` uses the default sampler unless
--dynesty is given, and `noise` always uses dynesty. Each run of dynesty takes several minutes.
`--coordinates plain` gives `noise` the paper's own coordinates.
"""

import argparse
import time
import tomllib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lisamesh
from lisamesh.data.conditioning import model_weighting
from lisamesh.examples import example_settings, simulate_example
from lisamesh.physics.band_response import BandResponse, band_carrier
from lisamesh.physics.constants import DAY
from lisamesh.physics.detector import Detector
from lisamesh.physics.frames import all_columns, direction, lisa_time
from lisamesh.physics.parameters import Source
from lisamesh.physics.response import Response
from lisamesh.physics.signal import SignalModel
from lisamesh.physics.unwrapping import chirps
from lisamesh.physics.waveforms import IMRPhenomD
from lisamesh.settings import Settings

DETECTOR, WAVEFORM = Detector(), IMRPhenomD()
BINARIES = {n: Source(**example_settings(n)["sources"][0]) for n in ("binary1", "binary2")}
SHOWN = ("mass_1", "mass_2", "luminosity_distance", "lisa_time")
SHOWN += ("lisa_longitude", "lisa_latitude", "iota", "lisa_psi")
# Ecliptic longitude, latitude and merger time. The first is the paper's, which gives no others.
PLACES = ((0.94, 1.02, 18144000.0), (2.5, -0.6, 9e6), (4.0, 0.2, 2.5e7), (5.5, -1.1, 1.3e7))


def arrivals(source: Source, f: np.ndarray) -> np.ndarray:
    amplitude, _, delays = chirps(WAVEFORM, source.intrinsic[None], f)
    return np.where(amplitude > 0, delays, 0)[0, 0]


def snr_against_time(output: Path) -> None:
    figure, f = Figure(figsize=(6, 4), layout="constrained"), np.geomspace(1e-4, 0.03, 20_000)
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="days to merger", ylabel="SNR")
    for name, source in BINARIES.items():
        weighting = model_weighting(simulate_example(name, True, Settings()).record, Settings())
        signal = SignalModel(WAVEFORM, DETECTOR).spectrum(source, f, 0.0)
        density = 4 * np.sum(np.abs(signal) ** 2 / weighting.spectra(f), axis=0)
        snr, days = np.sqrt(np.cumsum(density * np.gradient(f))), -arrivals(source, f) / DAY
        inspiral = slice(np.argmax(days < 1e-3))
        axes.plot(days[inspiral], snr[inspiral], label=name)
        passes = ", ".join(f"{level} at {np.interp(level, snr, days):.1f}" for level in (8, 10))
        print(f"{name}: SNR {snr[-1]:.1f}, {days[0]:.1f} days in band; SNR {passes} days")
    axes.axhline(10, color="grey", linestyle="--")
    axes.set(xlim=(70, 1e-3), ylim=(0.5, 2000))
    axes.legend()
    figure.savefig(output / "snr_against_time.png")


def patterns(source: Source, edges: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and F+ and F× of A there. With `edges`, their means over those bands."""
    f = np.geomspace(1e-4, 0.1, 1024) if edges is None else np.sqrt(edges[1:] * edges[:-1])
    orbit, delays = DETECTOR.orbit, arrivals(source, f)
    merger = lisa_time(source, orbit)
    both = source._replace(iota=np.array([np.pi / 2, 0]), luminosity_distance=1.0, phase=0.0).batch
    if edges is None:
        gain = band_carrier(DETECTOR, f).conj() * np.ones((3, 1))
        factors = Response(DETECTOR, WAVEFORM, f, merger, delays[None], gain)(both)[:, 0, 0]
    else:
        response = BandResponse(DETECTOR, WAVEFORM, edges, merger, delays)
        f, factors = response.centres, response(both)[0][..., 0]
    # The Doppler phase is no part of the paper's patterns.
    drift = orbit.centre(merger + delays) - orbit.centre(merger)[:, None]
    towards = direction(source.ecliptic_longitude, source.ecliptic_latitude)
    edge_on, face_on = factors * np.exp(-2j * np.pi * f * (towards @ drift))
    return f, np.array([2 * edge_on, 1j * (face_on - 2 * edge_on)])


def antenna_patterns(output: Path) -> None:
    source, edges = BINARIES["binary1"], np.geomspace(1e-4, 0.1, 51)
    (f, true), (_, banded) = patterns(source), patterns(source, edges)
    turned = patterns(source._replace(psi=source.psi + np.pi / 2))[1]
    print(f"Turning psi by π/2 flips the patterns to {np.abs(true + turned).max():.0e}")
    figure = Figure(figsize=(10, 6), layout="constrained")
    for column, pair in enumerate(figure.subplots(2, 2, sharex=True).T):
        for part, colour in ((np.real, "C0"), (np.imag, "C1")):
            pair[0].plot(f, part(true[column]), "--", color=colour, label=f"{part.__name__}, true")
            pair[0].stairs(part(banded[column]), edges, baseline=None, color=colour)
            pair[1].plot(f, part(true[column]), color=colour)
            pair[1].plot(f, part(turned[column]), "--", color=colour)
        pair[0].set(title=f"F{'+×'[column]} of A: true, and in 50 bands", xscale="log")
        pair[1].set(title="at ψ, and at ψ + π/2 (dashed)", xlabel="frequency [Hz]")
    figure.axes[0].legend()
    figure.savefig(output / "antenna_patterns.png")


def paper_settings(name: str, source: Source) -> dict:
    settings = tomllib.loads(Path(__file__).with_name(f"meshfree_{name}.toml").read_text())
    merger = float(lisa_time(source, DETECTOR.orbit))
    settings["priors"]["lisa_time"] = [merger - 1800, merger + 1800]
    return settings


def errors() -> None:
    """Each model against `exact` and against its own direct sum, over the true posterior."""
    print("binary   bands      offset  scatter  direct sum  µs a call")
    for name, source in BINARIES.items():
        options = {"likelihood": "meshfree", "sampler": "population", "samples": 4000}
        found = lisamesh.infer(example=name, config=paper_settings(name, source), **options)
        result = found.sources[0]
        rows, exact = result.samples[:200], result.likelihood("exact")(result.samples[:200])
        for count, spacing in [(n, "log") for n in (50, 75, 100, 400)] + [
            (50, "snr"),
            (100, "snr"),
        ]:
            banded = result.likelihood("banded", bands=count, spacing=spacing)
            values, start = banded(rows), time.process_time()
            banded(result.samples)
            cost = (time.process_time() - start) / len(result.samples)
            direct = np.abs(values - banded.direct_sum(rows)).max()
            print(
                f"{name}  {count:3} {spacing}  {np.mean(values - exact):9.2f} "
                f"{np.std(values - exact):8.3f} {direct:11.4f} {1e6 * cost:10.0f}"
            )


def truth_of(source: Source) -> dict[str, float]:
    truth = all_columns(source, DETECTOR.orbit)
    return truth | {"lisa_psi": truth["lisa_psi"] % (np.pi / 2)}


def describe(result: lisamesh.SourceResult, source: Source) -> str:
    """The weight of the true side of LISA's plane, and there the largest shift of a median."""
    truth, samples = truth_of(source), result.samples
    ranks = {name: np.mean(samples[name] < truth[name]) for name in SHOWN}
    missed = ", ".join(name for name, rank in ranks.items() if not 0.05 < rank < 0.95) or "none"
    own = samples[samples["lisa_latitude"] * truth["lisa_latitude"] > 0]
    shifts = {n: abs(np.median(own[n]) - truth[n]) / own[n].std() for n in SHOWN if len(own)}
    worst = max(shifts, key=shifts.__getitem__, default="none")
    return (
        f"true side {len(own) / len(samples):.2f}; worst median {shifts.get(worst, np.nan):.2f} σ "
        f"({worst}); outside 90%: {missed}"
    )


def plot_marginals(results: dict[str, tuple[lisamesh.SourceResult, Source]], path: Path) -> None:
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    for name, axes in zip(SHOWN, figure.subplots(2, 4).flat, strict=True):
        offsets = [result.samples[name] - truth_of(s)[name] for result, s in results.values()]
        edges = np.linspace(*np.quantile(np.concatenate(offsets), [0.001, 0.999]), 70)
        for label, values in zip(results, offsets, strict=True):
            axes.hist(values, edges, density=True, histtype="step", label=label)
        axes.axvline(0, color="black", linestyle="--", linewidth=0.8)
        axes.set(xlabel=f"{name} − truth", yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path)


def timed(*arguments: Path, **options: object) -> tuple[lisamesh.SourceResult, float]:
    start = time.process_time()
    result = lisamesh.infer(*arguments, overwrite=True, **options).sources[0]
    if result.samples is None:
        raise SystemExit(result.warnings[0])
    return result, time.process_time() - start


def without_noise(output: Path, sampler: str) -> None:
    for number, (longitude, latitude, merger) in enumerate(PLACES):
        place = {"ecliptic_longitude": longitude, "ecliptic_latitude": latitude}
        source = BINARIES["binary1"]._replace(coalescence_time=merger, **place)
        changes = {"start": merger - 60 * DAY, "sources": [source._asdict()], "zero_noise": True}
        simulation, data = example_settings("binary1") | changes, output / "without_noise.h5"
        snr, results = lisamesh.simulate(simulation, data, overwrite=True)[0], {}
        print(f"Longitude {longitude}, latitude {latitude}, time {merger:g} s: SNR {snr:.0f}")
        for count in (50, 75, 100, None):
            settings = paper_settings("binary1", source) | {"sampler": sampler, "samples": 4000}
            settings |= {"banded": settings["banded"] | {"bands": count}} if count else {}
            settings |= {} if count else {"likelihood": "meshfree", "sampler": "population"}
            result, seconds = timed(data, start=simulation, config=settings)
            results[label := f"{count} bands" if count else "default"] = result, source
            print(f"  {label:9} {seconds:4.0f} CPU s; {describe(result, source)}", flush=True)
        plot_marginals(results, output / f"without_noise_{number}.png")
        data.unlink()


def in_noise(output: Path, coordinates: str) -> None:
    for name, source in BINARIES.items():
        results, settings = {}, paper_settings(name, source)
        for label, changes in (
            ("default", {"likelihood": "meshfree", "sampler": "population", "samples": 10_000}),
            ("paper", {"dynesty": settings["dynesty"] | {"coordinates": coordinates}}),
        ):
            folder = output / f"{name}_{label}"
            result, seconds = timed(output=folder, example=name, config=settings | changes)
            results[label] = result, source
            print(f"{name}, {label}: {seconds:.0f} CPU s; {describe(result, source)}")
            print("  ", f"ln Z {result.log_evidence:.2f};", result.checks, flush=True)
        plot_marginals(results, output / f"{name}_in_noise.png")


def main() -> None:
    parts = "patterns", "errors", "bands", "noise"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--dynesty", action="store_true")
    parser.add_argument("--coordinates", choices=("fitted", "plain"), default="fitted")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    if "patterns" in options.only:
        snr_against_time(options.output)
        antenna_patterns(options.output)
    if "errors" in options.only:
        errors()
    if "bands" in options.only:
        without_noise(options.output, "dynesty" if options.dynesty else "population")
    if "noise" in options.only:
        in_noise(options.output, options.coordinates)


if __name__ == "__main__":
    main()
