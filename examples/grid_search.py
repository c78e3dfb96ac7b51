"""Choose a model and a distance for the areas of cell nuclei, with GridSearchCV.

Prints each candidate's score on held-out rows, and the posterior of the best. The data are the
Wisconsin breast cancer measurements, which ship with scikit-learn.
"""

import warnings

import pandas as pd
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

import skabc


@skabc.vectorized
def normal(mu, sigma, size, rng):
    return rng.normal(mu, sigma, size)


@skabc.vectorized
def lognormal(mu, sigma, size, rng):
    return rng.lognormal(mu, sigma, size)


areas = load_breast_cancer(as_frame=True).data["mean area"] / 100
prior = {"mu": stats.uniform(0, 10), "sigma": stats.uniform(0, 5)}
abc = skabc.CalibratedABC(normal, prior, n_simulations=20_000, n_particles=200, random_state=0)

# The score is that of the predictions, whatever the distance, so it can rank both choices.
grid = {"simulator": [normal, lognormal], "distance": ["cvm", "hellinger"]}
# A wrong model warns that it does not fit. Any warning of the winner's is in its table.
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    search = GridSearchCV(abc, grid, cv=KFold(3, shuffle=True, random_state=0)).fit(areas)

results = pd.DataFrame(search.cv_results_).sort_values("rank_test_score")
results.index = [f"{row['simulator'].__name__}, {row['distance']}" for row in results["params"]]
# The folds differ more than the candidates do, so compare within each fold.
folds = results.filter(regex=r"split\d+_test_score")
behind = (folds.iloc[0] - folds).set_axis(["fold 1", "fold 2", "fold 3"], axis=1)
print("The mean score, higher being better, and how far each fold's falls behind the winner's")
print(pd.concat([results["mean_test_score"].rename("score"), behind], axis=1).round(3))
print(f"\nThe winner, fitted to all {len(areas)} rows\n{search.best_estimator_.summary()}")
