"""What LISA would measure of a source, from the Fisher matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array
from .data.conditioning import model_weighting
from .data.simulation import simulate_record
from .errors import InputError
from .likelihood.exact import ExactLikelihood
from .physics.frames import all_columns, source_from_columns
from .physics.parameters import SMALLEST_MASS_RATIO, Source
from .physics.waveforms import waveform_named
from .results.sky import SQUARE_DEGREES
from .results.summary import UNITS
from .settings import Settings, SimulationSettings
from .threads import managed_threads

# Standard deviations of the default prior, or as good as none. They keep a direction that the data
# do not measure from making every error infinite. Masses and distances are relative.
_WIDTHS = {
    **{"chirp_mass": 10.0, "mass_ratio": 0.3, "spin_1z": 0.57, "spin_2z": 0.57},
    **{"luminosity_distance": 10.0, "lisa_time": 1e7},
    **{"ecliptic_longitude": 1.8, "ecliptic_latitude": 0.7, "iota": 0.7, "psi": 0.9, "phase": 1.8},
}
_RANGES = {
    "mass_ratio": (SMALLEST_MASS_RATIO, 1.0),
    **dict.fromkeys(("spin_1z", "spin_2z"), (-1.0, 1.0)),
    "iota": (0.0, np.pi),
    "ecliptic_latitude": (-np.pi / 2, np.pi / 2),
}
_FIRST_STEP, _CHANGE = 1e-8, 1e-3  # of a width; and of the waveform, by the step that is used
_CURVED = 0.2  # of a width; an error this large reaches where the waveform is no longer linear


@dataclass(frozen=True)
class Forecast:
    snr: float
    parameters: dict[str, float]
    errors: dict[str, float]  # one standard deviation, in the order of `covariance`
    sky_area: float  # of the 90% region about the true position [deg²]
    warnings: list[str]
    covariance: Array = field(repr=False)

    def __str__(self) -> str:
        rows = [
            f"  {name:<20}{self.parameters[name]:>14.8g} ± {error:<10.3g}{UNITS[name]}".rstrip()
            for name, error in self.errors.items()
        ]
        head = f"SNR {self.snr:.1f}, and 90% of one sky mode in {self.sky_area:,.3f} deg²"
        return "\n".join([head, *rows, *(f"Warning: {warning}" for warning in self.warnings)])


def _forecast(exact: ExactLikelihood, source: Source, names: list[str]) -> Forecast:
    columns = all_columns(source, exact.orbit)
    centre, template = {name: float(columns[name]) for name in _WIDTHS}, exact.template(source)
    if not (power := exact.overlaps(source)[1]) > 0:
        raise InputError("A source has no signal in this span and band. Change it, or the span.")
    relative = ("chirp_mass", "luminosity_distance")
    widths = np.array([_WIDTHS[n] * (centre[n] if n in relative else 1) for n in names])

    def moved(name: str, value: float) -> Array:
        return exact.template(source_from_columns(centre | {name: value}, exact.orbit))

    def derivative(name: str, width: float) -> Array:
        """Per width. A first, tiny step finds one that is neither lost in rounding nor too long."""
        value, (low, high) = centre[name], _RANGES.get(name, (-np.inf, np.inf))
        step = _FIRST_STEP * width
        change = moved(name, value + step if value + step < high else value - step) - template
        size = np.sqrt(np.vdot(change, exact.inverse_covariance(change)) / power)
        step = min(step * _CHANGE / (size + 1e-30), 1e-3 * width)
        below, above = max(value - step, low), min(value + step, high)
        return (moved(name, above) - moved(name, below)) * (width / (above - below))

    rows = np.array([derivative(name, width) for name, width in zip(names, widths, strict=True)])
    fisher = np.array([np.tensordot(rows, exact.inverse_covariance(row), 2) for row in rows])
    scaled = np.linalg.inv((fisher + fisher.T) / 2 + np.eye(len(names)))
    covariance, shares = scaled * np.outer(widths, widths), np.sqrt(np.diag(scaled))
    sky = [names.index(name) for name in ("ecliptic_longitude", "ecliptic_latitude")]
    spread = np.cos(source.ecliptic_latitude) * np.sqrt(np.linalg.det(covariance[np.ix_(sky, sky)]))
    wide = [name for name, share in zip(names, shares, strict=True) if share > _CURVED]
    warning = (
        f"The errors of {', '.join(wide)} are too large for a Fisher matrix. Simulate, and run."
    )
    return Forecast(
        float(np.sqrt(power)),
        centre,
        dict(zip(names, (shares * widths).tolist(), strict=True)),
        float(SQUARE_DEGREES * min(2 * np.pi * np.log(10) * spread, 0.9 * 4 * np.pi)),
        [warning] if wide else [],
        covariance,
    )


def forecast(settings: Any, *, no_spins: bool = False) -> list[Forecast]:
    """SNR, errors and sky area of each source in a simulation's settings, as if it were alone."""
    chosen = SimulationSettings.load(settings)
    if not chosen.sources:
        raise InputError("The settings name no source. Add a [[sources]] table.")
    waveform = waveform_named(chosen.waveform)
    names = [
        n for n in _WIDTHS if not n.startswith("spin") or (waveform.has_spins and not no_spins)
    ]
    with managed_threads():
        record, _, sources = simulate_record(chosen.model_copy(update={"zero_noise": True}))
        weighting = model_weighting(record, Settings())
        return [
            _forecast(ExactLikelihood.around(record, weighting, waveform, source), source, names)
            for source in sources
        ]
