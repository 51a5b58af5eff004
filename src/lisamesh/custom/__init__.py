"""A user's own waveform, with parameters of its own, on a source that a run has measured."""
