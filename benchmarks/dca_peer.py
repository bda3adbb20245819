"""What a biologist would pick instead of the Potts model: adabmDCA."""

import contextlib
import math
import sys
import time

import adabmDCA
from adabmDCA.exceptions import OperationCancelledError
from adabmDCA.ptt import PTTConfig

SECONDS_BETWEEN_LOGS = 30


def adabmdca(path, target, seconds, recipe, device="cpu", **options):
    """Train on an RNA alignment until the peer's own Pearson r reaches `target`, or for about `seconds`.

    Returns (r, seconds, updates) after each update. `recipe` is "pcd", the defaults of the peer's Python
    interface, or "ptt", those of its command line. The peer measures r on its training chains, which
    is an easier test than fresh samples. Reading and reweighting are on the clock, as they are for harmonium.
    """
    settings = {"alphabet": "rna", "device": device, "target_pearson": target}
    adabmDCA.train_model(path, **settings, n_chains=64, max_epochs=1)  # Compiles the sampler.
    if recipe == "ptt":
        settings |= {"ptt": PTTConfig(), "anchor": "low-rank"}
    history, start, logged = [], time.perf_counter(), -math.inf

    def record(event):
        nonlocal logged
        pearson, now = event.metrics["Pearson"], time.perf_counter() - start
        history.append((pearson, now, event.gradient_steps))
        if now >= logged + SECONDS_BETWEEN_LOGS:
            logged = now
            print(f"  adabmDCA, update {event.gradient_steps:,}: {now:.1f} s, r = {pearson:.4f}", file=sys.stderr)

    with contextlib.suppress(OperationCancelledError):
        adabmDCA.train_model(
            path, **settings, **options, progress=record, is_cancelled=lambda: time.perf_counter() - start > seconds
        )
    return history
