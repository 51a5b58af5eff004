"""How long before their mergers sources are announced, and whether the alerts hold the truth.

    python validation/warning_times.py binary1 --every 6h --first 202d --seeds 4 --first-alert
    python validation/warning_times.py FILE --truth TRUTH.json [--from T] [--first T] [--until T]

TRUTH.json has `sources`, each with m1, m2, chi1z, chi2z, dL_Mpc, inclination, psi, phase, lon, lat
and tc. A source's SNR is that of its true signal, in the noise that is measured once all the true
signals are taken out, so the Galaxy is in it. The lag is from SNR 10 to the first alert.
"""

import argparse
import json
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from lisamesh.data.conditioning import choose_noise
from lisamesh.data.covariance import InverseCovariance
from lisamesh.data.reading import read_record
from lisamesh.early_warning.feed import MEMORY
from lisamesh.early_warning.watching import alerts
from lisamesh.examples import simulate_example
from lisamesh.physics.constants import DAY, HOUR
from lisamesh.physics.frames import all_columns
from lisamesh.physics.parameters import Source
from lisamesh.physics.waveforms import IMRPhenomD
from lisamesh.settings import Settings
from lisamesh.times import seconds

KEYS = ("m1", "m2", "chi1z", "chi2z", "dL_Mpc", "inclination", "psi", "phase", "lon", "lat", "tc")
CHECKED = ("lisa_time", "chirp_mass", "mass_ratio", "luminosity_distance")


class Announced(Exception):
    pass


def time_of_snr_10(record, noise, source):
    merger, weighting = source.coalescence_time, noise.along(source)
    part = record.between(merger - MEMORY, merger + DAY)
    part = replace(part, channels=part.signal_of(source, IMRPhenomD()))

    def excess(end):
        seen = part.between(part.start, end)
        weighted = InverseCovariance(weighting, seen.step, seen.size, seen.missing)
        return np.arcsinh(np.sum(seen.channels * weighted(seen.channels))) - np.arcsinh(100)

    return brentq(excess, part.start + 2 * DAY, part.end, xtol=600)


def owner(history, truths):
    """The source whose merger time and chirp mass are nearest to an event's last fit, if any is."""
    fit = [alert for alert in history if alert["status"] != "retracted"][-1]
    slack = HOUR + 0.5 * max(fit["best_fit"]["lisa_time"] - fit["time"], 0)
    distances = [
        abs(fit["best_fit"]["lisa_time"] - truth["lisa_time"]) / slack
        + abs(np.log(fit["best_fit"]["chirp_mass"] / truth["chirp_mass"]))
        for truth in truths
    ]
    return int(np.argmin(distances)) if min(distances) < 1 else None


def report(data, record, sources, options):
    """Prints a row for each event, and returns their lags and whether each interval was right."""
    made, times, costs, started = [], [], [], [time.process_time()]

    def on_step(now, latest):
        costs.append((len(latest), time.process_time() - started[0]))
        started[0] = time.process_time()
        made.extend(latest)
        times.append(now)
        if options.save:
            with open(options.save, "a") as file:
                file.writelines(json.dumps(alert) + "\n" for alert in latest)
        if latest and options.first_alert:
            raise Announced

    steps = {name: getattr(options, name) for name in ("every", "first", "since", "until")}
    with suppress(Announced):
        alerts(data, **steps, on_step=on_step)
    signals = sum(record.signal_of(source, IMRPhenomD()) for source in sources)
    quiet = replace(record, channels=record.channels - signals)
    noise = choose_noise(quiet, Settings(), cleaned=True)[0]
    truths, lags, held = [all_columns(s, record.detector.orbit) for s in sources], [], []
    for name in dict.fromkeys(alert["id"] for alert in made):
        history = [alert for alert in made if alert["id"] == name]
        if (number := owner(history, truths)) is None:
            print(f"| {name} | no true source |")
            continue
        truth, loud = truths[number], time_of_snr_10(record, noise, sources[number])
        lag = (history[0]["time"] - loud) / DAY
        watched = history[0]["time"] > times[0]  # or else it might have been announced earlier
        lags += [lag] * watched
        posteriors = {a["posterior_until"]: a for a in history if a.get("lisa_time")}.values()
        held += [a[k]["lower"] < truth[k] < a[k]["upper"] for a in posteriors for k in CHECKED]
        warning, at_10 = ((truth["lisa_time"] - t) / DAY for t in (history[0]["time"], loud))
        print(
            f"| {name} | {number} | {warning:.2f} | {at_10:.2f} | "
            f"{lag:.2f}{'' if watched else ' at most'} | "
            f"{sum(bool(a.get('lisa_time')) for a in history)} of {len(history)} |"
        )
    for live in sorted({live for live, _ in costs[1:]}):
        spent = [cost for count, cost in costs[1:] if count == live]
        print(
            f"CPU s for {len(spent)} later steps with {live} alerts: median "
            f"{np.median(spent):.1f}, most {max(spent):.1f}",
            flush=True,
        )
    return lags, held


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a file, or the name of an example")
    parser.add_argument("--truth")
    parser.add_argument("--every", default="1d")
    parser.add_argument("--first")
    parser.add_argument("--from", dest="since")
    parser.add_argument("--until")
    parser.add_argument("--seeds", type=int, default=1, help="of an example's noise")
    parser.add_argument("--first-alert", action="store_true", help="stop there")
    parser.add_argument("--save", help="a file to which every alert is added as a line")
    options = parser.parse_args()
    print("| event | source | warning [d] | SNR 10 [d before] | lag [d] | alerts with estimates |")
    outcomes = []
    if options.truth:
        with open(options.truth) as file:
            sources = [Source(*(row[key] for key in KEYS)) for row in json.load(file)["sources"]]
        outcomes.append(report(options.data, read_record(options.data), sources, options))
    for seed in range(0 if options.truth else options.seeds):
        record, _, sources = simulate_example(options.data, False, Settings(seed=seed))
        arrays = {"t": record.start + record.step * np.arange(record.size)}
        arrays |= zip("AET", record.channels, strict=True)
        outcomes.append(report(arrays, record, sources, options))
    lags, held = (np.concatenate(part) for part in zip(*outcomes, strict=True))
    steps = np.median(lags) * DAY / seconds(options.every, "--every")
    print(
        f"Median lag {steps:.2f} steps. {held.sum()} of {len(held)} 90% intervals hold the truth."
    )


if __name__ == "__main__":
    main()
