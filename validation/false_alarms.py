"""What the default search finds in years of noise alone, one year at a time.

    python validation/false_alarms.py [--years 10] [--seed 0]

Half of the years have a Galaxy that swings twice a year and has 2,000 lines. It also counts the
triggers against their stated false-alarm rates. Exits with 1 for more than one source in ten years.
"""

import argparse
from dataclasses import replace

import numpy as np
from injections import empty_record

from lisamesh.data.simulation import draw_noise
from lisamesh.detection.mergers import Search
from lisamesh.physics.constants import DAY, YEAR
from lisamesh.settings import Settings
from lisamesh.threads import managed_threads

RATES = (100, 10, 1, 0.1, 0.01)  # in a year


def galaxy(record, rng):
    """Confusion noise whose power swings by 60%, and steady lines with SNRs from 7 to 500."""
    swing = 1 + 0.6 * np.cos(4 * np.pi * record.step * np.arange(record.size) / YEAR + rng.random())
    f, duration = np.fft.rfftfreq(record.size, record.step)[1:], record.end - record.start
    bare, full = (
        replace(record.noise, confusion=on).spectra(f, record.detector) for on in (False, True)
    )
    draws = rng.standard_normal((3, 2 * len(f))).view(complex)
    lines = np.zeros_like(draws)
    for _ in range(2000):
        centre, snr = int(duration * (1.5e-3 + rng.gamma(2, 1.3e-3))), 7 * (1 + rng.pareto(1.3))
        width = 9 + int(2e-4 * centre)  # the orbit's sidebands
        sidebands = rng.standard_normal((2, 2 * width)).view(complex)
        lines[:2, centre : centre + width] += sidebands * min(snr, 500) / np.sqrt(4 * width)

    def series(spectra):
        scaled = spectra * np.sqrt(record.size / (4 * record.step))
        return np.fft.irfft(np.pad(scaled, ((0, 0), (1, 0))), record.size)

    return np.sqrt(swing) * series(draws * np.sqrt(full - bare)) + series(lines * np.sqrt(full))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sources, counts = 0, np.zeros(len(RATES), int)
    for year in range(options.years):
        rng = np.random.default_rng([options.seed, year])
        record = empty_record(rng, YEAR / DAY)
        if year % 2:
            record = replace(record, noise=replace(record.noise, confusion=False))
        channels = draw_noise(record, rng) + (galaxy(record, rng) if year % 2 else 0)
        with managed_threads():
            search = Search(replace(record, channels=channels), Settings(), lambda *_: None)
            found = len(search.run())
        triggers, sources = search.sifter.triggers, sources + found
        for index, rate in enumerate(RATES):
            passed = triggers["snr"] > search.background.thresholds(rate)[triggers["group"]]
            counts[index] += np.sum(
                np.diff(np.sort(triggers["seen"][passed]), prepend=-1e99) > 7200
            )
        levels = np.unique(search.background.thresholds(0.01)).round(1)
        print(f"Year {year}: {found} sources, {len(search.near_misses)} near misses, SNR {levels}")
    print("| stated rate in a year | expected | counted |\n|---|---|---|")
    for rate, count in zip(RATES, counts, strict=True):
        print(f"| {rate} | {rate * options.years:g} | {count} |")
    return int(sources > options.years / 10)


if __name__ == "__main__":
    raise SystemExit(main())
