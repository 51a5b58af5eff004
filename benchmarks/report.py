"""Process time of a finished run's report and sky maps, on one core: python report.py OUT FILE"""

import os
import sys
import tempfile
import time
from pathlib import Path

import lisamesh
from lisamesh.data.reading import read_record
from lisamesh.physics.parameters import Source
from lisamesh.physics.waveforms import waveform_named
from lisamesh.results.overview import overview_of
from lisamesh.settings import Settings
from lisamesh.threads import managed_threads

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
results = lisamesh.load_results(sys.argv[1])
settings = Settings.load(results.settings)
record = read_record(sys.argv[2], settings.detector)
for source in results.sources[:1]:  # a run has loaded the kernels by now
    record.signal_of(Source.of(source.best_fit), waveform_named(source.waveform))

with managed_threads(), tempfile.TemporaryDirectory() as folder:
    start = time.process_time()
    results.attach(overview_of(record, settings, results))
    middle = time.process_time()
    from lisamesh.results.report import write_report

    write_report(results, Path(folder))
    end, size = time.process_time(), Path(folder, "report.html").stat().st_size
print(f"{len(results.sources)} sources: residual and noise {middle - start:.1f} s,", end=" ")
print(f"figures and sky maps {end - middle:.1f} s, page {size / 1e6:.2f} MB")
