"""Parameters, frames, waveforms, orbits, the TDI response and noise models. No I/O."""
