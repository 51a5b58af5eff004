"""What the plots show of the data as a whole."""

from ..data.conditioning import choose_noise
from ..data.record import TdiRecord
from ..detection.spectrogram import Spectrogram
from ..physics.constants import HOUR
from ..settings import Settings
from .records import Results


def overview_of(record: TdiRecord, settings: Settings, results: Results) -> Spectrogram:
    noise = choose_noise(record, settings, cleaned=False)[0]
    return Spectrogram.of(record, noise, min(4 * HOUR, (record.end - record.start) / 8))
