"""ELFI's side of synthetic_ma2.py, which runs it in ELFI's environment: arrays in, arrays out."""

import contextlib
import io
import sys
import time

import elfi
import numpy as np

N_STEPS = 10_000


class Triangle:
    """theta2 given theta1; with a triangular theta1, the pair is uniform on the triangle."""

    @staticmethod
    def rvs(theta1, size=1, random_state=None):
        return random_state.uniform(np.abs(theta1) - 1, 1, size)

    @staticmethod
    def pdf(x, theta1):
        return ((x > np.abs(theta1) - 1) & (x < 1)) / (2 - np.abs(theta1))

    @classmethod
    def logpdf(cls, x, theta1):
        with np.errstate(all="ignore"):
            return np.log(np.abs(cls.pdf(x, theta1)))


def main():
    request = np.load(io.BytesIO(sys.stdin.buffer.read()))
    y, n_replicates = request["y"], int(request["n_replicates"])

    def simulate(theta1, theta2, batch_size=1, random_state=None):
        e = random_state.standard_normal((batch_size, len(y) + 2))
        theta1, theta2 = np.reshape(theta1, (-1, 1)), np.reshape(theta2, (-1, 1))
        return e[:, 2:] + theta1 * e[:, 1:-1] + theta2 * e[:, :-2]

    model = elfi.ElfiModel()
    theta1 = elfi.Prior("triang", 0.5, -2, 4, model=model, name="theta1")
    theta2 = elfi.Prior(Triangle, theta1, name="theta2")
    series = elfi.Simulator(simulate, theta1, theta2, observed=y[None], name="series")
    elfi.Summary(lambda x: x, series, name="identity")
    started = time.process_time()
    with contextlib.redirect_stdout(sys.stderr):
        sampler = elfi.BSL(model, n_replicates, batch_size=n_replicates, seed=int(request["seed"]))
        # The usual scale of a random walk: 2.38² / d times the posterior's covariance.
        step = 2.38**2 / 2 * request["covariance"]
        result = sampler.sample(N_STEPS, step, params0=request["start"], bar=False)
    reply = io.BytesIO()
    np.savez(reply, draws=result.samples_array, seconds=time.process_time() - started)
    sys.stdout.buffer.write(reply.getvalue())


if __name__ == "__main__":
    main()
