"""Says what a long export is doing."""

import sys
import threading
import time
from typing import Self

PATIENCE = 10.0  # seconds before the first line, and between lines


class Progress:
    """While it is entered, writes the current stage to standard error now and then. A short export writes nothing."""

    def __init__(self, subject: str, is_shown: bool) -> None:
        self.stage = "starting"
        self._subject, self._is_shown = subject, is_shown
        self._finished = threading.Event()
        self._reporter = threading.Thread(target=self._report, name="anysize progress", daemon=True)

    def __enter__(self) -> Self:
        self._reporter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._reporter.join()

    def _report(self) -> None:
        start = time.monotonic()
        while self._is_shown and not self._finished.wait(PATIENCE):
            seconds = time.monotonic() - start
            print(f"anysize: {self._subject}: {self.stage} ({seconds:.0f} s)", file=sys.stderr, flush=True)
