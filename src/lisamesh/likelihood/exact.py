"""The exact likelihood: the whole template, through N⁻¹, on the source's own stretch of data."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ..arrays import Array
from ..data.covariance import InverseCovariance, Weighting
from ..data.glitches import model_of
from ..data.record import TdiRecord
from ..data.stretch import stretch_of
from ..physics.frames import lisa_time
from ..physics.parameters import Source
from ..physics.signal import Grid, SignalModel
from ..physics.waveforms import Waveform
from .base import Likelihood
from .neighbours import marginalised, source_derivatives

_NONE = np.empty((0, len(Source._fields)))


class ExactLikelihood(Likelihood):
    """Right for any source. `near` only sizes the buffer in which templates are made.

    `neighbours`, shape (n, 11), are subtracted fits whose errors are to be marginalised over. So
    are `glitches`, each a `fitted_row`.
    """

    def __init__(
        self,
        stretch: TdiRecord,
        weighting: Weighting,
        waveform: Waveform,
        near: Source,
        neighbours: Array = _NONE,
        glitches: Array = _NONE,
    ) -> None:
        self.stretch, self.weighting, self.near = stretch, weighting, near
        self.model = SignalModel(waveform, stretch.detector)
        self.orbit = stretch.detector.orbit
        self.grid, self.neighbours, self.glitches = self._grid_for(near), neighbours, glitches
        self.inverse_covariance: Callable[[Array], Array] = InverseCovariance(
            weighting, stretch.step, stretch.size, stretch.missing
        )
        rows = [
            source_derivatives(partial(self.model.series, grid=self._grid_for(other)), other)
            for other in map(Source._make, neighbours)
        ]
        rows += [
            model.derivatives(shape) for model, shape in map(partial(model_of, stretch), glitches)
        ]
        if rows:
            self.inverse_covariance = marginalised(self.inverse_covariance, np.concatenate(rows))

    def _grid_for(self, source: Source) -> Grid:
        stretch, time = self.stretch, lisa_time(source, self.orbit)
        return Grid.for_source(stretch.start, stretch.step, stretch.size, source.intrinsic, time)

    @classmethod
    def around(
        cls, record: TdiRecord, weighting: Weighting, waveform: Waveform, source: Source
    ) -> "ExactLikelihood":
        """On the times and frequencies of the record that hold this source."""
        return cls(*stretch_of(record, weighting, waveform, source), waveform, source)

    @cached_property
    def weighted_data(self) -> Array:
        """N⁻¹ d."""
        return self.inverse_covariance(np.nan_to_num(self.stretch.channels))

    def template(self, source: Source) -> Array:
        return self.model.series(source, self.grid)

    def overlaps(self, source: Source) -> tuple[float, float]:
        """(d|h) and (h|h)."""
        template = self.template(source)
        return (
            np.einsum("ct,ct->", template, self.weighted_data),
            np.einsum("ct,ct->", template, self.inverse_covariance(template)),
        )

    def evaluate(self, sources: Array) -> Array:
        overlaps = np.array([self.overlaps(Source(*row)) for row in sources]).reshape(-1, 2)
        return overlaps[:, 0] - overlaps[:, 1] / 2
