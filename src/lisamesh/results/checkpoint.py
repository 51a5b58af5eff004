"""What a run has finished so far, kept so that a killed run can resume."""

import hashlib
import json
import shutil
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..data.record import TdiRecord
from ..errors import InputError
from ..files import staging
from .records import FORMAT_VERSION, Findings, Results, SourceResult
from .storage import CATALOGUE, UNFINISHED, load_results, save_results

_INDEX = "checkpoint.json"


class Checkpoint:
    """Only a run with the same data, `choices` and version takes it up."""

    def __init__(self, output: Path, record: TdiRecord, choices: Any, overwrite: bool) -> None:
        self.folder = output / UNFINISHED
        digest = hashlib.sha256(np.ascontiguousarray(record.channels).data)
        digest.update(
            repr((replace(record, channels=np.empty(0)), choices, version("lisamesh"))).encode()
        )
        self._key = {"format_version": FORMAT_VERSION, "key": digest.hexdigest()}
        index = self.folder / _INDEX
        try:
            self._stored = json.loads(index.read_bytes()) if index.exists() else None
        except (OSError, ValueError):
            self._stored = {}
        if self._stored is not None and not self._key.items() <= self._stored.items():
            if not overwrite:
                raise InputError(
                    f"{output} holds an unfinished run with other data or settings. Repeat that "
                    "command to resume it, choose another folder, or pass --overwrite."
                )
            self._stored = None

    def findings(self) -> Findings | None:
        if not self._stored:
            return None
        return Findings(load_results(self.folder), list(map(np.array, self._stored["peaks"])))

    def begin(self, findings: Findings) -> None:
        self.remove()
        save_results(findings.results, self.folder, plots=False)
        with staging(self.folder, _INDEX) as new:
            peaks = {"peaks": [peaks.tolist() for peaks in findings.peaks]}
            (new / _INDEX).write_text(json.dumps(self._key | peaks))

    def add(self, source: SourceResult) -> None:
        save_results(
            Results([source], [], [], {}, {}, {}), self.folder / f"{source.id}.done", False
        )

    def finished(self) -> dict[str, SourceResult]:
        sources = [
            load_results(p.parent).sources[0] for p in self.folder.glob(f"*.done/{CATALOGUE}")
        ]
        for source in sources:
            if source.samples is not None:
                _ = source.recipe  # read now, because these files will go
        return {source.id: source for source in sources}

    def remove(self) -> None:
        (self.folder / _INDEX).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
