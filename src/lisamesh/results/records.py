"""What a run returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays import Array, structured
from ..errors import InputError
from ..likelihood.base import Likelihood
from ..likelihood.recipe import Recipe
from ..physics.orbits import Orbit
from .derived import COSMOLOGY, to_icrs, with_derived
from .sky import SkyDensity

if TYPE_CHECKING:
    import pandas

FORMAT_VERSION = 1
# What the figures need of the data: "data", "residual", and a part for each source's id
Overview = dict[str, dict[str, Array]]


@dataclass
class SourceResult:
    """One merger. `samples` is None after a search alone, or if `warnings` says why."""

    id: str
    snr: float
    best_fit: dict[str, float]
    false_alarm_rate: float | None = None  # in a year
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    waveform: str | None = None
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    sky_modes: list[dict[str, Any]] = field(default_factory=list)
    checks: dict[str, Any] = field(default_factory=dict)
    prior: dict[str, Any] = field(default_factory=dict)
    samples: Array | None = field(default=None, repr=False)
    load_recipe: Callable[[], Recipe] | None = field(default=None, repr=False)
    traces: dict[str, Array] = field(default_factory=dict, repr=False)  # its part of the overview

    @property
    def posterior_samples(self) -> Array:
        """`samples`, or an error if there are none."""
        if self.samples is None:
            raise InputError(
                f"{self.id} has no posterior. See its warnings, or use `lisamesh run`."
            )
        return self.samples

    def table(self, cosmology: Any = COSMOLOGY) -> Array:
        """The samples with redshift, source-frame masses, chi_eff, ra and dec.

        `cosmology` is one of astropy's, or the name of one that it has built in.
        """
        return structured(with_derived(self.posterior_samples, cosmology))

    def to_pandas(self, cosmology: Any = COSMOLOGY) -> "pandas.DataFrame":
        """`table` as a data frame."""
        import pandas  # late: it is the user's, and not one of our dependencies

        return pandas.DataFrame(self.table(cosmology))

    @cached_property
    def sky(self) -> SkyDensity:
        """The posterior in right ascension and declination."""
        samples = self.posterior_samples
        return SkyDensity(*to_icrs(samples["ecliptic_longitude"], samples["ecliptic_latitude"]))

    @cached_property
    def recipe(self) -> Recipe:
        if self.load_recipe is None:
            raise InputError(f"{self.id} has no posterior, and so no likelihood. See its warnings.")
        return self.load_recipe()

    def likelihood(self, name: str = "meshfree", device: str = "cpu", **changes: Any) -> Likelihood:
        """A function from a table with the posterior's columns to an array of log-likelihoods.

        `name` is "meshfree", "sparse", "exact" or "banded". The first also runs with
        `device="gpu"`. The last takes changes to the run's [banded] settings, such as `bands=400`.
        """
        if name.lower() == "meshfree" and not self.checks.get("meshfree_passed", True):
            name, device = "sparse", "cpu"  # slower, but right
        return self.recipe.likelihood(name, device, **changes)


@dataclass
class Results:
    sources: list[SourceResult]  # in order of merger time
    near_misses: list[dict[str, Any]]
    tracks: list[dict[str, Any]]
    settings: dict[str, Any]
    data: dict[str, Any]  # what was read, and the band and noise that were used
    versions: dict[str, str]
    glitches: list[dict[str, Any]] = field(default_factory=list)
    overview: Overview = field(default_factory=dict, repr=False)

    @property
    def orbit(self) -> Orbit:
        """The nominal constellation, which defines the LISA frame."""
        described = self.data["detector"]["orbit"]
        return Orbit(**{each.name: described[each.name] for each in fields(Orbit)})

    @property
    def bad_spans(self) -> dict[str, list[tuple[float, float]]]:
        """Start and end [s] of each "gap" and each "glitch"."""
        return {
            "gap": [(start, end) for start, end in self.overview.get("data", {}).get("gaps", ())],
            "glitch": [(glitch["start"], glitch["end"]) for glitch in self.glitches],
        }

    def attach(self, overview: Overview) -> None:
        self.overview = overview
        for source in self.sources:
            source.traces = overview.get(source.id, {})


class Findings(NamedTuple):
    """A search's results, and for each source the F-statistic's peaks, where its walkers start."""

    results: Results
    peaks: list[Array]
