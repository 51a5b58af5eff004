"""A source's checks, in plain words."""

from collections.abc import Iterator

from ..detection.matched_filter import LOUDEST_RESIDUAL
from ..inference.checks import ERROR_LIMIT
from ..physics.constants import DAY, HOUR
from .records import Results, SourceResult

_FEWEST_SAMPLES = 1000  # with these, the ends of a 90% interval are good to 2% of its width
_COUPLED = 0.2


def verdicts(source: SourceResult, results: Results) -> Iterator[tuple[bool, str]]:
    """Whether each check is in order, and what it found."""
    checks, rate = source.checks, source.false_alarm_rate
    if rate is not None:
        often = (
            f"once in {1 / rate:,.0f} years" if rate > 1e-9 else "less than once in a billion years"
        )
        yield True, f"Noise alone would look this much like a merger {often}."
    left = checks["residual_snr"]
    yield (
        left <= LOUDEST_RESIDUAL,
        f"With the fit taken out, the loudest template nearby has an SNR of {left:.1f}. "
        f"Noise gives up to 7; above {LOUDEST_RESIDUAL:g}, the fit has missed something.",
    )
    if source.samples is not None:
        error, count = checks["log_likelihood_error"], checks["effective_samples"]
        yield (
            error <= ERROR_LIMIT,
            f"The {checks['likelihood']} likelihood is within {error:.3f} of the exact ln L on the "
            f"samples that were checked. The limit is {ERROR_LIMIT}.",
        )
        enough = count >= _FEWEST_SAMPLES
        advice = (
            "" if enough else f" Ask for {_FEWEST_SAMPLES:,} or more before you quote intervals."
        )
        yield enough, f"The samples are worth {count:,.0f} independent ones.{advice}"
        if (efficiency := checks["reweighting_efficiency"]) < 1:
            yield True, f"They were reweighted, with an efficiency of {efficiency:.1%}."
        if not checks["prior_edges"]:
            yield True, "No bound of the prior cuts the posterior."
    if checks.get("coupling", 0) > _COUPLED:
        yield True, "It overlaps another merger, whose errors are included in its own."
    arrival = source.best_fit["lisa_time"]
    for kind, times in results.bad_spans.items():
        apart = min((max(start - arrival, arrival - end, 0) for start, end in times), default=DAY)
        if apart < DAY:
            place = f"is {apart / HOUR:.2g} hours from" if apart else "covers"
            yield apart > HOUR, f"A {kind} {place} the merger."
