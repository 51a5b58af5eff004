"""All that is needed to make one source's likelihoods again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..arrays import Array
from ..data.covariance import Weighting
from ..data.record import TdiRecord
from ..errors import InputError
from ..physics.parameters import Source
from ..physics.waveforms import waveform_named
from ..settings import LIKELIHOODS, BandedSettings
from ..threads import managed_threads
from .base import Likelihood
from .compression import Compression
from .exact import ExactLikelihood
from .meshfree import MeshfreeLikelihood
from .sparse import SparseLikelihood


@dataclass(frozen=True)
class Recipe:
    stretch: TdiRecord  # with the other sources taken out
    weighting: Weighting
    waveform: str
    near: Array
    neighbours: Array
    glitches: Array
    reference: Array
    probes: Array
    guide: Array
    frequency_tolerance: float
    node_tolerance: float
    margin: float
    bounds: Array  # the prior's, on the coordinates of `to_smooth`
    banded: str  # its settings, as JSON

    @classmethod
    def of(cls, meshfree: MeshfreeLikelihood, bounds: Array, banded: BandedSettings) -> "Recipe":
        compression = meshfree.compression
        exact = compression.exact
        return cls(
            *(exact.stretch, exact.weighting, exact.model.waveform.name, exact.near.batch[0]),
            *(exact.neighbours, exact.glitches),
            *(compression.reference.batch[0], compression.probes, meshfree.guide),
            *(compression.tolerance, meshfree.tolerance, meshfree.margin),
            *(bounds, banded.model_dump_json()),
        )

    @cached_property
    def _exact(self) -> ExactLikelihood:
        waveform = waveform_named(self.waveform)
        return ExactLikelihood(
            self.stretch,
            self.weighting,
            waveform,
            Source(*self.near),
            self.neighbours,
            self.glitches,
        )

    @cached_property
    def _sparse(self) -> SparseLikelihood:
        reference, tolerance = Source(*self.reference), self.frequency_tolerance
        return SparseLikelihood(Compression(self._exact, reference, self.probes, tolerance))

    @cached_property
    def _meshfree(self) -> MeshfreeLikelihood:
        compression = self._sparse.compression
        return MeshfreeLikelihood(compression, self.guide, self.node_tolerance, self.margin)

    def _banded(self, changes: Mapping[str, Any]) -> Likelihood:
        from .banded import BandedLikelihood  # late: few runs need its kernels

        settings = BandedSettings.load(json.loads(self.banded) | dict(changes))
        reference = Source(*self.reference)
        return BandedLikelihood(self._exact, reference, self.guide, self.bounds, settings)

    def likelihood(self, name: str, device: str = "cpu", **changes: Any) -> Likelihood:
        name, device = name.lower(), device.lower()
        if name not in LIKELIHOODS:
            raise InputError(f"There is no likelihood {name!r}. Use {', '.join(LIKELIHOODS)}.")
        if changes and name != "banded":
            raise InputError(f"The {name} likelihood has no setting {min(changes)!r}. Remove it.")
        if device not in ("cpu", "gpu") or (device == "gpu" and name != "meshfree"):
            raise InputError(f"The {name} likelihood cannot run on {device!r}. Use device='cpu'.")
        with managed_threads():
            if device == "gpu":
                from .gpu import GpuLikelihood

                return GpuLikelihood(self._meshfree)
            return self._banded(changes) if name == "banded" else getattr(self, f"_{name}")
