import functools
import os
import subprocess
import sys
import threading
import types

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

import skabc
from skabc.model_selection.fingerprint import fingerprint

PROGRAM = """
import dataclasses, functools, skabc
from scipy import stats
from skabc.model_selection.fingerprint import fingerprint
@dataclasses.dataclass
class Model:
    scale: float
    @functools.cached_property
    def names(self): return {"a", "b", "c"}
    @skabc.vectorized
    def __call__(self, mu, size, rng): return stats.norm.rvs(mu, self.scale, size, rng)
prior = {"a": stats.Normal(mu=1.0, sigma=2.0), "b": stats.dirichlet([1, 2]), "c": stats.t(3),
         "d": stats.rv_discrete(values=([1, 2], [0.5, 0.5])),
         "e": stats.multivariate_normal([0, 0])}
estimator = skabc.CvMABC(Model(1.0), skabc.Prior(prior, lambda a: a > 0))
digest = fingerprint(estimator, {"x", "y", "z"})
"""


def defined(source, **namespace):
    exec(source, namespace)
    return namespace["f"]


def module(value):
    result = types.ModuleType("helpers")
    result.value = value
    return result


@pytest.mark.parametrize(
    "make",
    [
        lambda x: lambda: x,
        lambda x: lambda y=x: y,
        lambda x: defined(f"def g(): return [{x} for _ in 'a']\ndef f(): return g() or f()"),
        lambda x: defined("def f(): return helpers.value", helpers=module(x)),
        lambda x: defined(f"class f:\n @staticmethod\n def g(): return {x}")(),
        lambda x: functools.lru_cache(defined(f"def f(): return {x}")),
        lambda x: functools.partial(np.add, x),
        lambda x: np.insert(np.zeros(5000), 2500, x),
        lambda x: pd.DataFrame({"a": [x], "b": ["text"]}),
        lambda x: stats.Normal(mu=x, sigma=2.0),
        lambda x: stats.multivariate_normal([0, x]),
        lambda x: Ridge().fit([[0], [1]], [0, x]).predict,
        lambda x: skabc.Prior({"a": stats.norm()}, lambda a: a > x),
    ],
)
def test_equal_content_agrees_and_other_content_differs(make):
    assert fingerprint(make(1.0)) == fingerprint(make(1.0)) != fingerprint(make(2.0))


def test_another_process_agrees_even_after_use():
    namespace = {"__name__": "__main__"}
    exec(PROGRAM, namespace)
    namespace["estimator"].prior.sample(5)
    digest = fingerprint(namespace["estimator"], {"x", "y", "z"})
    command = [sys.executable, "-c", f"{PROGRAM}print(digest)"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert output.strip() == digest == namespace["digest"]


def test_what_cannot_be_read_never_matches():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="will not be reused"):
        assert fingerprint(lambda: lock) != fingerprint(lambda: lock)
