"""The progress bar."""

from tqdm import tqdm

from skabc.utils.validation import check_option

# Seconds before verbose="auto" shows the progress bar.
_DELAY = 2.0


def progress_bar(total: int, verbose: bool | str, unit: str) -> tqdm:
    """A bar with the time left; under ``verbose="auto"`` it appears only if the work lasts."""
    check_option(verbose, "verbose", ("auto", True, False))
    return tqdm(
        total=total,
        unit=unit,
        unit_scale=total > 9999,
        delay=_DELAY if verbose == "auto" else 0,
        disable=not verbose,
        miniters=1,  # Left to adapt, it would stand still after a fast stretch.
    )
