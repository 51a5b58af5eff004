"""Whether the default search takes glitches for mergers, or mergers for glitches.

    python validation/glitches.py [--glitches 200] [--mergers 40] [--seed 0]

Glitches have SNRs from 10 to 10,000, on any link. Two in five are kicks of a test mass, two in five
are wave packets in a readout, and the rest are sums of three of either, which fit neither model.
Mergers have total masses from 5e6 to 1e8 and SNRs from 12 to 1,000, and every other one is edge-on
and turned to lie along an arm, as a glitch does. Half have higher harmonics. Exits with 1 if 200
glitches give over one source, or if a merger is masked.
"""

import argparse
from dataclasses import replace

import numpy as np
from injections import empty_record, random_source

from lisamesh.data.conditioning import model_weighting
from lisamesh.data.covariance import weighted_once
from lisamesh.data.glitches import KINDS, LINK_NAMES
from lisamesh.data.record import TdiRecord
from lisamesh.data.simulation import add_glitch, draw_noise
from lisamesh.detection.bursts import find_bursts
from lisamesh.detection.matched_filter import TRIGGER
from lisamesh.detection.mergers import Search
from lisamesh.detection.screening import FAINTEST_BURST, Suspect
from lisamesh.physics.constants import DAY
from lisamesh.physics.detector import XYZ_TO_AET
from lisamesh.physics.waveforms import waveform_named
from lisamesh.settings import GlitchSettings, Settings
from lisamesh.threads import managed_threads

IN_A_RECORD = 20  # glitches, a day apart


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_glitch(rng, time):
    """Its parts, which share a link."""
    kind, link = KINDS[rng.integers(2)], LINK_NAMES[rng.integers(6)]
    width, count = log_uniform(rng, 10, 1000), 3 if rng.random() < 0.2 else 1
    frequency = log_uniform(rng, 5e-4, 1e-2) * (kind == "readout")
    snr = log_uniform(rng, 10, 1e4) / np.sqrt(count)
    return [
        GlitchSettings(
            kind=kind,
            link=link,
            time=time + part * width * rng.uniform(0, 2),
            width=width * log_uniform(rng, 1 / 3, 3) ** bool(part),
            frequency=frequency * log_uniform(rng, 1 / 2, 2) ** bool(part),
            snr=snr,
        )
        for part in range(count)
    ]


def searched(record):
    search = Search(record, Settings(), lambda *_: None)
    return search.run(), search.residual.glitches


def glitches_alone(count, seed):
    sources, masked, misses = 0, [], []
    for first in range(0, count, IN_A_RECORD):
        rng, size = np.random.default_rng([seed, 0, first]), min(IN_A_RECORD, count - first)
        record = empty_record(rng, size + 1)
        record = replace(record, channels=draw_noise(record, rng))
        times = record.start + DAY * (np.arange(size) + rng.uniform(0.7, 1.3, size))
        glitches = [random_glitch(rng, float(time)) for time in times]
        for part in (part for parts in glitches for part in parts):
            add_glitch(record, part)
        found, listed = searched(record)
        for source in found:
            nearest = glitches[np.argmin(np.abs(times - source.time))]
            print(f"A source of SNR {source.snr:.1f}, from {nearest}")
        for parts in glitches:
            peak, slack = parts[0].time, 2 * parts[0].width
            if not any(g["start"] - slack < peak < g["end"] + slack for g in listed):
                misses.append(round(parts[0].snr * len(parts) ** 0.5, 1))
        sources += len(found)
        masked += [glitch["end"] - glitch["start"] for glitch in listed]
    print(f"{count} glitches gave {sources} sources. Not listed: those of SNR {misses}.")
    print(f"{len(masked)} entries, with a median length of {np.median(masked or 0):.0f} s.")
    return sources


def along_an_arm(record, source, waveform):
    """The signal when it is edge-on, with the polarisation that leaves Z least."""
    edge_on = source._replace(iota=np.pi / 2)
    both = np.array([record.signal_of(edge_on._replace(psi=p), waveform) for p in (0, np.pi / 4)])
    z = np.diff(XYZ_TO_AET[:, 2] @ both)
    return np.tensordot(np.linalg.eigh(z @ z.T)[1][:, 0], both, 1)


def mergers_alone(count, seed):
    """Only the steps that could mask a merger are run, since the bank would protect it."""
    masked = []
    for number in range(count):
        rng = np.random.default_rng([seed, 1, number])
        record = empty_record(rng, 8, step=20.0)
        source = random_source(rng, record, masses=(5e6, 1e8))
        source = source._replace(coalescence_time=record.end - 3 * DAY)
        waveform = waveform_named("IMRPhenomXHM" if number % 4 > 1 else "IMRPhenomD")
        signal = (along_an_arm if number % 2 else TdiRecord.signal_of)(record, source, waveform)
        weighted = weighted_once(model_weighting(record, Settings()), record.step, signal)
        snr = log_uniform(rng, 12, 1000)
        channels = draw_noise(record, rng) + signal * snr / np.sqrt(np.sum(signal * weighted))
        residual = Search(replace(record, channels=channels), Settings(), lambda *_: None).residual
        span = record.start, record.end
        for burst in find_bursts(residual.whitened(*span), *span, FAINTEST_BURST)[:1]:
            if Suspect(residual, burst, []).as_glitch(np.empty(0, TRIGGER)):
                masked.append(number)
                print(f"Masked: number {number}, {waveform.name} at SNR {snr:.1f}")
    print(f"Of {count} heavy mergers, {len(masked)} were masked.")
    return len(masked)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glitches", type=int, default=200)
    parser.add_argument("--mergers", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with managed_threads():
        sources = glitches_alone(options.glitches, options.seed)
        masked = mergers_alone(options.mergers, options.seed)
    return int(sources > max(options.glitches / 200, 1) or masked > 0)


if __name__ == "__main__":
    raise SystemExit(main())
