"""What a fit says of the rows that it set aside. A pull is how far they would move each mean."""

import numpy as np
import pandas as pd

from skabc.utils.text import largest


def outlier_notes(outliers: np.ndarray | None) -> list[str]:
    """A line for a fit's table, if it looked for outliers."""
    if outliers is None:
        return []
    return [f"{outliers.sum()} of {len(outliers):,} observations set aside as outliers."]


def pull_notes(pull: pd.Series | None) -> list[str]:
    """A line for a fit's table, on what its outliers would do."""
    if pull is None:
        return []
    return [f"Kept, they would move the estimates by at least, in sds: {largest(pull, '+.1f')}."]


def doubtful(pull: pd.Series) -> str:
    """The warning for rows that matter, and that may be genuine."""
    return (
        "The rows set aside are rare under the model, but it does make such data. Kept, they would "
        f"move the estimates by about, in sds: {largest(pull, '+.1f')}. If they are no errors, "
        "pass outliers='keep'."
    )
