"""One-dimensional priors."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from ..arrays import Array
from ..errors import InputError
from ..settings import PriorSetting


@dataclass(frozen=True)
class Distribution:
    """A shape between two bounds, not normalised. Equal bounds fix the parameter."""

    minimum: float
    maximum: float
    shape: str = "uniform"
    exponent: float = 0.0
    mean: float = 0.0
    sigma: float = 1.0
    period: float = 0.0  # of an angle that goes all the way round

    @property
    def fixed(self) -> bool:
        return self.minimum == self.maximum

    @property
    def wraps(self) -> bool:
        return 0 < self.period <= self.maximum - self.minimum + 1e-4

    def unwrapped(self, values: Any) -> Any:
        """Angles moved by whole periods to lie at or above the minimum."""
        return (values - self.minimum) % self.period + self.minimum if self.period else values

    def log_shape(self, values: Any) -> Array:
        """-inf outside the bounds, and 0 everywhere for a fixed parameter."""
        if self.fixed:
            return np.zeros_like(values)
        values = self.unwrapped(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            match self.shape:
                case "power_law":
                    density = self.exponent * np.log(values)
                case "normal":
                    density = -(((values - self.mean) / self.sigma) ** 2) / 2
                case "sine":
                    density = np.log(np.abs(np.sin(values)))
                case "cosine":
                    density = np.log(np.abs(np.cos(values)))
                case _:
                    density = 0.0
        return np.where((values >= self.minimum) & (values <= self.maximum), density, -np.inf)

    def cuts_off(self, samples: Array, natural: Collection[float] = ()) -> bool:
        """Whether these crowd against a bound other than the `natural` ones."""
        if self.fixed or self.wraps:
            return False
        values = self.unwrapped(samples)
        near = 0.05 * np.subtract(*np.quantile(values, [0.95, 0.05]))
        bounds = {self.minimum, self.maximum} - set(natural)
        return any(np.mean(np.abs(values - bound) < near) > 1e-3 for bound in bounds)

    def log_norm(self) -> float:
        """ln of the shape's integral."""
        if self.fixed:
            return 0.0
        return float(np.logaddexp.reduce(self._cells[1]))

    def draw(self, rng: np.random.Generator) -> float:
        if self.fixed:
            return self.minimum
        edges, shares = self._cells[0], np.append(0, softmax(self._cells[1]).cumsum())
        return float(np.interp(rng.random(), shares, edges))

    @cached_property
    def _cells(self) -> tuple[Array, Array]:
        """The edges of a fine grid, and ln of the shape's integral over each cell."""
        spacing = np.geomspace if self.shape == "power_law" else np.linspace
        edges = spacing(self.minimum, self.maximum, 20001)
        return edges, self.log_shape((edges[1:] + edges[:-1]) / 2) + np.log(np.diff(edges))

    def changed(
        self, name: str, setting: PriorSetting, limits: tuple[float, float], unit: str
    ) -> "Distribution":
        """This default as a setting alters it. Bounds must stay within `limits`."""
        new, (low, high) = self, (self.minimum, self.maximum)
        if setting.distribution == "log_uniform":
            new = replace(new, shape="power_law", exponent=-1.0)
        elif setting.distribution:
            extras = setting.model_dump(include={"exponent", "mean", "sigma"}, exclude_none=True)
            new = replace(new, shape=setting.distribution, **extras)
        if new.shape == "normal" and new.period:
            low, high = new.mean - new.period / 2, new.mean + new.period / 2
        low = next(v for v in (setting.value, setting.minimum, low) if v is not None)
        high = next(v for v in (setting.value, setting.maximum, high) if v is not None)
        if low > high:
            raise InputError(
                f"The prior on {name} has its minimum, {low:g}, above its maximum, {high:g}{unit}. "
                "Give a minimum and a larger maximum."
            )
        slack = 1e-2 if unit == " rad" and not self.period else 0  # π typed to a few digits
        if (
            low < limits[0] - slack
            or high > limits[1] + slack
            or high - low > (new.period or np.inf) + 1e-2
        ):
            span = f"span at most {new.period:.6g}" if new.period else "lie from {:.10g} to {:.10g}"
            raise InputError(
                f"The prior on {name}, {low:g} to {high:g}, must {span.format(*limits)}{unit}."
            )
        low, high = np.clip([low, high], *limits).tolist()
        high = min(high, low + new.period) if new.period else high
        if new.shape == "normal":
            if not low - 8 * new.sigma < new.mean < high + 8 * new.sigma:
                raise InputError(
                    f"The prior on {name} has its mean far outside {low:g} to {high:g}{unit}."
                )
            low, high = max(low, new.mean - 12 * new.sigma), min(high, new.mean + 12 * new.sigma)
        if new.shape == "power_law" and low <= 0:
            raise InputError(f"The prior on {name} is a power law, so give it a positive minimum.")
        return replace(new, minimum=low, maximum=high)
