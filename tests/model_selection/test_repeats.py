import pytest
from sklearn.exceptions import FitFailedWarning

from skabc.model_selection.repeats import repeat

CASES = [(number,) for number in range(12)]


def test_an_exception_that_cannot_be_unpickled_fails_only_its_own_case():
    class SolverError(Exception):
        def __init__(self, step, reason):
            super().__init__(f"{reason} at step {step}")

    def analyse(number):
        if number == 3:
            raise SolverError(number, "diverged")
        return number

    with pytest.warns(FitFailedWarning, match="1 of 12 fits failed.*diverged at step 3"):
        values, _ = repeat(analyse, CASES, 2, False)
    assert values == [0, 1, 2, None, *range(4, 12)]


def test_only_a_failure_of_all_the_first_cases_is_an_error():
    with pytest.warns(FitFailedWarning, match="9 of 12"):
        repeat(lambda number: 1 / (number > 8), CASES, None, False)
    with pytest.raises(ZeroDivisionError, match="first 10 simulated"):
        repeat(lambda number: 1 / (number > 9), CASES, None, False)
