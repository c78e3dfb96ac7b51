from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from skabc.utils.data import check_data

VALUES = [0.1, 2.0, -3.7]


@pytest.mark.parametrize(
    "data",
    [
        VALUES,
        tuple(VALUES),
        np.array(VALUES)[:, None],
        np.array(VALUES, np.float32),
        np.ma.array(VALUES),
        pd.Series(VALUES, index=list("abc"), dtype="Float64"),
        pd.Series(VALUES, dtype="Float32"),
        pd.Series(VALUES, dtype="category"),
        pd.Series(VALUES, dtype=object),
        pd.DataFrame({"y": VALUES}),
        [Decimal(str(v)) for v in VALUES],
    ],
)
def test_every_container_gives_the_same_sample(data):
    assert check_data(data).tolist() == VALUES


def test_the_sample_is_a_copy():
    data = np.array(VALUES)
    assert not np.shares_memory(check_data(data), data)
    assert data.flags.writeable


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, np.nan]}), r"1 missing \(NaN\) of 2 .* column 'b'"),
        (pd.Series([1, None], dtype="Int64", name="n"), "1 missing .* column 'n'"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), "1 missing"),
        ([1, None], "1 missing"),
        ([1, np.inf], "1 infinite"),
        ([], "empty"),
        (pd.DataFrame({"day": ["mon", "tue"]}), "2 text values, such as 'mon', in column 'day'"),
        (pd.Series(["a", "b"], dtype="category"), "2 text values"),
        (pd.Series(pd.date_range("2020", periods=3), name="t"), "3 dates or times in column 't'"),
        ("data.csv", "one row per observation"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
    ],
)
def test_bad_data_name_the_cause(data, message):
    with pytest.raises(ValueError, match=message):
        check_data(data)
