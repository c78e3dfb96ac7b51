"""What the results of all checks share."""

from abc import ABC, abstractmethod

from skabc.utils.table import Table


class Report(ABC):
    """A result that shows itself as its table, in a terminal and in a notebook."""

    @abstractmethod
    def summary(self) -> Table:
        """The findings as a DataFrame, with notes."""

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
