"""What a run returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..arrays import Array
from ..errors import InputError
from ..likelihood.base import Likelihood
from ..likelihood.recipe import Recipe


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


class Findings(NamedTuple):
    """A search's results, and for each source the F-statistic's peaks, where its walkers start."""

    results: Results
    peaks: list[Array]
