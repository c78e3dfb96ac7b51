"""Time and memory of the distances on large data. Run: python benchmarks/sizes.py"""

import time
import tracemalloc

import numpy as np

from skabc.distances import Wasserstein, as_distance

SHAPES = [(10_000,), (1_000_000,), (100, 10), (10_000, 10), (100, 1000)]
DISTANCES = ["hellinger", "cvm", Wasserstein(method="sliced")]
# About as many numbers as a fit simulates in one batch.
BATCH_NUMBERS = 32_768


def cost(distance, observed, batch):
    """Milliseconds for a data set, and the peak of memory in MB."""
    tracemalloc.start()
    fitted = as_distance(distance).fit(observed)
    fitted.measure(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    started = time.process_time()
    fitted.measure(batch)
    return 1000 * (time.process_time() - started) / len(batch), peak / 1e6


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Rows × columns | Hellinger | CvM | sliced Wasserstein |\n|---|---|---|---|")
    for shape in SHAPES:
        observed = rng.normal(size=shape)
        batch = rng.normal(size=(max(BATCH_NUMBERS // observed.size, 1), *shape))
        cells = ["{:.3g} ms, {:.0f} MB".format(*cost(d, observed, batch)) for d in DISTANCES]
        print(f"| {len(observed):,} × {observed[0].size:,} | {' | '.join(cells)} |")
