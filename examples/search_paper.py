"""Remake the search paper's figures and tables, and run our default search on the same problem.

    python examples/search_paper.py OUT [--draws 10]

Tables are printed and figures are written to OUT. Each draw of the noise takes about a minute.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lisamesh
from lisamesh.data.conditioning import choose_noise, model_weighting
from lisamesh.data.covariance import InverseCovariance
from lisamesh.data.simulation import signal_in
from lisamesh.detection.published.channels import alone, channel_tracks, michelson
from lisamesh.detection.spectrogram import Spectrogram
from lisamesh.examples import simulate_example
from lisamesh.physics.constants import DAY
from lisamesh.physics.detector import XYZ_TO_AET
from lisamesh.physics.frames import SKY_MODES, all_columns, direction
from lisamesh.physics.parameters import Source
from lisamesh.physics.waveforms import MLDC2PN
from lisamesh.settings import Settings

PUBLISHED = Path(__file__).with_name("three_stage.toml")
EXAMPLE = "mldc-1.2.1"
CLEAN, SIGNAL, (TRUE,) = simulate_example(EXAMPLE, True, Settings())
TRUTH = all_columns(TRUE, CLEAN.detector.orbit)
SETTINGS = Settings.load(PUBLISHED).over(CLEAN.defaults)
STAGES = {
    "published": ("track", "fixed_angles", "chains"),
    "default": ("track", "fine_bank", "chains"),
}
# The challenge's evaluation took (2X - Y - Z) / 3 for A and (Z - Y) / √3 for E.
THEIR_CHANNELS = np.array([[2, -1, -1], [0, -(3**0.5), 3**0.5], [0, 0, 0]]) @ XYZ_TO_AET.T


def plot_tracks(output: Path) -> None:
    record = simulate_example(EXAMPLE, False, SETTINGS).record
    noise = choose_noise(record, SETTINGS, cleaned=False)[0]
    first = Spectrogram.of(*alone(record, noise, "X"), DAY)
    loudest = 1e3 * first.frequencies[np.argmax(first.power, axis=1)]
    track = max(channel_tracks(record, noise, "X"), key=lambda track: len(track.points))
    figure = Figure(figsize=(13, 4), layout="constrained")
    whole, close, second = figure.subplots(1, 3)
    merger = TRUE.coalescence_time / DAY
    for axes in (whole, close):
        axes.plot(first.times / DAY, loudest, ".", markersize=3)
    whole.set(title="First pass: the loudest pixel of X", ylabel="frequency [mHz]")
    close.set(title="The same, magnified", xlim=(0, merger + 5), ylim=(0, 0.5))
    times = track.points["time"]
    second.plot(times / DAY, 1e3 * track.points["frequency"], "*", markersize=4)
    second.plot(times / DAY, 1e3 * track.chirp.frequency(times), linewidth=0.8)
    second.set(title="Second pass, and the 2PN fit")
    figure.supxlabel("time [days]", size=10)
    figure.savefig(output / "tracks.png")


def plot_fits(signals: dict[str, np.ndarray], output: Path) -> None:
    times = CLEAN.step * np.arange(CLEAN.size)
    figure = Figure(figsize=(11, 6), layout="constrained")
    spans = (TRUE.coalescence_time - 12_000, TRUE.coalescence_time), (0, DAY)
    for axes, (start, end) in zip(figure.subplots(2), spans, strict=True):
        shown = (times >= start) & (times <= end)
        for (label, signal), style in zip(signals.items(), ("-", "--", ":"), strict=True):
            axes.plot(times[shown] - start, michelson(signal[:, shown], "X"), style, label=label)
        axes.set(xlabel=f"seconds after {start:.0f} s", ylabel="X")
    axes.legend()
    figure.savefig(output / "best_fit.png")


def overlaps(signal: np.ndarray) -> np.ndarray:
    """With the true signal, in A and in E."""
    weighted = InverseCovariance(
        model_weighting(CLEAN, SETTINGS), CLEAN.step, CLEAN.size, CLEAN.missing
    )
    one, two = THEIR_CHANNELS @ SIGNAL, THEIR_CHANNELS @ signal
    sums = [np.sum(a * weighted(b), axis=1)[:2] for a, b in ((one, two), (one, one), (two, two))]
    return sums[0] / np.sqrt(sums[1] * sums[2])


def eta_of(estimate: dict) -> float:
    ratio = estimate.get("mass_ratio", 0)
    return estimate.get("symmetric_mass_ratio", ratio / (1 + ratio) ** 2)


def stage_errors(estimate: dict) -> tuple[float, float, float]:
    """In chirp mass (relative), in η, and in the time at LISA [s]."""
    chirp = estimate["chirp_mass"] / TRUTH["chirp_mass"] - 1
    return chirp, eta_of(estimate) - eta_of(TRUTH), estimate["lisa_time"] - TRUTH["lisa_time"]


def print_tables(source: lisamesh.SourceResult) -> None:
    print("channel  points  Σ / 1e-11  chirp mass      η  time [s]")
    for name, fit in source.stages["track"]["channels"].items():
        print(
            f"{name:7} {fit['points']:7} {fit['sum_of_squares'] / 1e-11:10.1f} "
            f"{fit['chirp_mass']:11.0f} {eta_of(fit):6.3f} {fit['lisa_time']:9.0f}"
        )
    print("stage         chirp mass       η  time at LISA [s]")
    for name, fit in ({"truth": TRUTH} | source.stages).items():
        print(f"{name:12} {fit['chirp_mass']:11.0f} {eta_of(fit):7.4f} {fit['lisa_time']:17.0f}")
    for name in Source._fields:
        print(f"{name:20} truth {TRUTH[name]:13.10g}, stage 3 {source.best_fit[name]:13.10g}")


def sky_level(source: lisamesh.SourceResult, truth: Source) -> float:
    """The credible level of the ellipse on the sky that just holds the truth."""
    names = "ecliptic_longitude", "ecliptic_latitude"
    points = np.array([source.samples[name] - getattr(truth, name) for name in names]).T
    metric, centre = np.linalg.inv(np.cov(points.T)), points.mean(axis=0)
    radii = np.einsum("ni,ij,nj->n", points - centre, metric, points - centre)
    return float(np.mean(radii < centre @ metric @ centre))


def antipode(source: lisamesh.SourceResult) -> str:
    towards = direction(source.samples["ecliptic_longitude"], source.samples["ecliptic_latitude"])
    weight = np.mean(direction(TRUE.ecliptic_longitude, TRUE.ecliptic_latitude) @ towards < -0.9)
    deficit = source.stages["chains"]["sky_modes"][SKY_MODES.index((-1, 2))]
    return f"antipode weight {weight:g}, its peak {deficit or np.nan:.0f} lower in ln L"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    plot_tracks(options.output)
    errors: dict[str, list] = {"published": [], "default": []}
    for seed in range(options.draws):
        signals = {"truth": SIGNAL}
        for method, call in (("published", lisamesh.search), ("default", lisamesh.run)):
            start, config = time.perf_counter(), PUBLISHED if method == "published" else None
            (source,) = call(example=EXAMPLE, config=config, seed=seed).sources
            seconds = time.perf_counter() - start
            errors[method].append([stage_errors(source.stages[name]) for name in STAGES[method]])
            signals[method] = signal_in(CLEAN, fit := Source.of(source.best_fit), MLDC2PN())
            matched = overlaps(signals[method])
            print(
                f"Draw {seed}, {method}: {seconds:.0f} s, overlap {matched.min():.6f}, "
                f"sky ({fit.ecliptic_longitude:.3f}, {fit.ecliptic_latitude:.3f})",
                flush=True,
            )
            if method == "default":
                print(f"  truth at the {sky_level(source, TRUE):.0%} level; {antipode(source)}")
            elif seed == 0:
                print_tables(source)
        if seed == 0:
            plot_fits(signals, options.output)
    for method, table in errors.items():
        for stage, row in enumerate(np.median(np.abs(table), axis=0), 1):
            print(
                "{}, stage {}: median errors {:.1e}, {:.1e}, {:.1f} s".format(method, stage, *row)
            )

    start, (late,) = time.perf_counter(), simulate_example("mldc-1.2.2", True, Settings()).sources
    (source,) = lisamesh.run(example="mldc-1.2.2").sources
    print(f"mldc-1.2.2: SNR {source.snr:.1f} in {time.perf_counter() - start:.0f} s")
    for name in ("chirp_mass", "mass_ratio", "coalescence_time", "luminosity_distance"):
        values, truth = source.samples[name], all_columns(late, CLEAN.detector.orbit)[name]
        print(f"  {name}: {np.median(values):.8g} ± {values.std():.3g}, truth {truth:.8g}")
    print(f"  truth at the {sky_level(source, late):.0%} level on the sky")


if __name__ == "__main__":
    main()
