"""Times as users type them."""

import math
import re

from .errors import InputError
from .physics.constants import DAY, HOUR, YEAR

Time = float | str
_UNITS = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("y", "yr", "year", "years"), YEAR),
}


def seconds(time: Time, option: str) -> float:
    """A number of seconds, or text such as "6h". `option` is its name in an error."""
    text = str(time).strip().lower()
    number = re.sub("[a-z]*$", "", text)
    try:
        if math.isfinite(value := float(number) * _UNITS[text[len(number) :]]):
            return value
    except (ValueError, KeyError):
        pass
    raise InputError(
        f"{option} is {time!r}. Give seconds, or a number with min, h, d or y, such as 1.5d."
    )
