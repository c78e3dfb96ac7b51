"""sbi's side of run.py: sequential NPE, on summaries or with an embedding network."""

import functools

import numpy as np
import torch
from sbi.inference import NPE
from sbi.neural_nets import embedding_nets, posterior_nn
from scipy import special
from tasks import serve

ROUNDS = [500, 500, 500, 500, 1000, 2000]


def embedding(task, n):
    """The network that sbi's guide gives for this kind of data, and the shape that it takes."""
    if task.kind == "series":
        return embedding_nets.CNNEmbedding((n,)), (n,)
    rows = embedding_nets.FCEmbedding(input_dim=1, output_dim=10, num_hiddens=20)
    return embedding_nets.PermutationInvariantEmbedding(rows, 10, aggregation_fn="mean"), (n, 1)


def npe(task, seed, embedded):
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    rng, observed, dim = np.random.default_rng(seed), task.observed(seed), len(task.prior)
    network, shape = embedding(task, len(observed)) if embedded else (torch.nn.Identity(), None)

    # In normal scores no mass leaks out of the prior's bounds, which would stall the sampling.
    def parameters(z):
        levels = special.ndtr(z.numpy().astype(float).clip(-7, 7)).T
        return np.column_stack([law.ppf(p) for law, p in zip(task.prior, levels, strict=True)])

    def inputs(y):
        x = np.arcsinh(y).reshape(-1, *shape) if embedded else task.summary(y)
        return torch.tensor(x, dtype=torch.float32)

    prior = proposal = torch.distributions.MultivariateNormal(torch.zeros(dim), torch.eye(dim))
    # Splines for the two moons' crescents; elsewhere the default flow, which is faster.
    model = "nsf" if dim == 2 else "maf"
    scaling = "structured" if embedded else "independent"
    density = posterior_nn(model, embedding_net=network, z_score_x=scaling)
    trainer = NPE(prior, density, show_progress_bars=False)
    for count, size in enumerate(ROUNDS, 1):
        z = proposal.sample((size,))
        x = inputs(task.simulate(parameters(z), rng))
        trainer.append_simulations(z, x, proposal=proposal).train()
        proposal = trainer.build_posterior().set_default_x(inputs(observed[None]))
        yield sum(ROUNDS[:count]), lambda: (parameters(proposal.sample((4000,))),)  # noqa: B023


if __name__ == "__main__":
    serve(
        {
            "sbi": functools.partial(npe, embedded=False),
            "sbi, embedding": functools.partial(npe, embedded=True),
        }
    )
