"""The progress bar."""

import sys
import threading
from typing import Any

from tqdm import tqdm

from harmonium.backends import current_ranks
from harmonium.learning.trainer import Trainer


class _Bar(tqdm):
    # tqdm's defaults would leave a thread and a multiprocessing lock behind in the host program.
    monitor_interval = 0
    _lock = threading.RLock()


def is_wanted(verbose: Any) -> bool:
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return current_ranks().own == 0 and (is_watched if verbose == "auto" else bool(verbose))


class ProgressBar:
    """Under `verbose="auto"` it appears after a second, and only where a person is watching."""

    def __init__(self, trainer: Trainer, verbose: Any) -> None:
        self._trainer = trainer
        self._bar = None
        if is_wanted(verbose):
            self._bar = _Bar(
                desc=trainer.title,
                total=trainer.n_steps,
                initial=trainer.run.n_steps,
                unit=" updates",
                delay=verbose == "auto",
            )

    def refresh(self) -> None:
        if self._bar is None:
            return
        run = self._trainer.run
        if run.records:
            self._bar.set_postfix_str("epoch {epoch}, error {error:,.0f}".format(**run.records[-1]), refresh=False)
        if run.is_finished:
            self._bar.total = run.n_steps
        self._bar.update(run.n_steps - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
