"""Simulate one source, analyse it blind, and compare the result with the truth."""

import time
from typing import Any

import numpy as np

from ..analysis import Analysis
from ..arrays import Array
from ..data.simulation import simulate_record
from ..physics.frames import COLUMNS, Orientation, all_columns, sky_mode_index
from ..physics.signal import ringdown_time
from ..results.records import Findings, SourceResult
from ..results.sky import SkyDensity
from ..signals import optimal_snrs
from ..threads import managed_threads
from .plan import Trial

Row = dict[str, Any]

_EXACT_SAMPLES = 10
_CHECKS = ("likelihood", "effective_samples", "frequencies", "nodes", "rank", "rebuilds")


def failure(trial: Trial, error: BaseException) -> Row:
    message = f"{type(error).__name__}: {error}"
    return {"number": trial.number, "status": "failed", "message": message} | trial.source._asdict()


def run_trial(trial: Trial) -> Row:
    """The source's row of the table. One core does the work."""
    try:
        with managed_threads(1):
            return {"number": trial.number} | _analysed(trial)
    except Exception as error:  # one source must not stop the others
        return failure(trial, error)


def _analysed(trial: Trial) -> Row:
    simulation = simulate_record(trial.simulation)
    record, began = simulation.record, time.process_time()
    truth = {k: float(v) for k, v in all_columns(trial.source, record.detector.orbit).items()}
    analysis = Analysis(record, trial.analysis, lambda stage, share: None)
    results, peaks = analysis.search()
    row = {"status": "missed", "false_sources": len(results.sources)} | truth
    row["optimal_snr"] = optimal_snrs(record, [trial.source], trial.simulation.waveform)[0]
    reach = ringdown_time(trial.source.intrinsic) + 0.2 * max(truth["lisa_time"] - record.end, 0)
    near = [s for s in results.sources if abs(s.best_fit["lisa_time"] - truth["lisa_time"]) < reach]
    if not near:
        return row
    found = max(near, key=lambda source: source.snr)
    row |= {"status": "faint", "false_sources": len(results.sources) - 1, "snr": found.snr}
    row |= {"waveform": found.waveform, "search_seconds": time.process_time() - began}
    if found.snr < trial.minimum_snr:
        return row
    began, place = time.process_time(), results.sources.index(found)
    source = analysis.measure(Findings(results, peaks)).sources[place]
    row |= {"posterior_seconds": time.process_time() - began, "message": " ".join(source.warnings)}
    if source.samples is None:
        return row | {"status": "no posterior"}
    rows = source.samples[:_EXACT_SAMPLES]
    error = np.abs(source.likelihood("exact")(rows) - rows["log_likelihood"]).max()
    row |= {"status": "measured", "exact_error": float(error)}
    row |= {name: source.checks[name] for name in _CHECKS}
    rng = np.random.default_rng([trial.analysis.seed, 4])
    return row | _intervals(source.samples, truth) | _sky(source, source.samples, truth, rng)


def _intervals(samples: Array, truth: Row) -> Row:
    row: Row = {}
    for name in COLUMNS:
        low, median, high = np.quantile(samples[name], [0.05, 0.5, 0.95]).tolist()
        row |= {f"{name}_5": low, f"{name}_50": median, f"{name}_95": high}
        if high - low > 1e-13 * abs(median):
            row[f"{name}_rank"] = float(np.mean(samples[name] < truth[name]))
    return row


def _sky(source: SourceResult, samples: Array, truth: Row, rng: np.random.Generator) -> Row:
    """The credible levels at which the true position, and its sky mode, are reached."""
    names = "ecliptic_longitude", "ecliptic_latitude"
    if any(part["minimum"] == part["maximum"] for n, part in source.prior.items() if "itude" in n):
        return {}
    density = SkyDensity(*(samples[name] for name in names))
    home = Orientation(source.best_fit["lisa_longitude"], source.best_fit["lisa_latitude"], 0)
    weights = np.array([mode["weight"] for mode in source.sky_modes])
    own = weights[sky_mode_index(np.array(truth["lisa_longitude"]), truth["lisa_latitude"], home)]
    return {
        "sky_area_90": float(density.area(0.9)),
        "sky_rank": float(density.searched_probability(*(truth[name] for name in names))),
        "sky_mode_weight": float(own),
        # A random place within the mode's own weight makes a discrete rank uniform.
        "sky_mode_rank": float(weights[weights > own].sum() + rng.random() * own),
    }
