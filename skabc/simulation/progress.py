"""The progress bar."""

import sys

from tqdm import tqdm

from skabc.utils.validation import check_option

# Seconds before verbose="auto" shows the progress bar.
_DELAY = 2.0
# Seconds between updates on a screen, and in a log, which keeps them all.
_ON_SCREEN, _IN_LOG = 0.1, 60.0


def progress_bar(total: int, verbose: bool | str, unit: str) -> tqdm:
    """A bar with the time left; under ``verbose="auto"`` it appears only if the work lasts."""
    check_option(verbose, "verbose", ("auto", True, False))
    on_screen = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        unit=unit,
        unit_scale=total > 9999,
        delay=_DELAY if verbose == "auto" else 0,
        disable=not verbose,
        mininterval=_ON_SCREEN if on_screen else _IN_LOG,
        miniters=1,  # Left to adapt, it would stand still after a fast stretch.
    )
