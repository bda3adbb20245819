"""The `rbms` package's persistent CD, without the file that its own loop writes at every update."""

import time
from types import SimpleNamespace

import torch
from rbms.bernoulli_bernoulli.classes import BBRBM
from rbms.training.pcd import fit_batch_pcd

SHARES_OF_TIME = 1 / 32, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1


def snapshots(rows, n_hidden, arguments):
    """Yield the seconds of training so far, and (weights, visible bias, hidden bias)."""
    torch.manual_seed(arguments.seed)
    rows, weights = torch.from_numpy(rows), torch.ones(arguments.peer_chains)
    model = BBRBM.init_parameters(n_hidden, SimpleNamespace(data=rows), "cpu", torch.float32)
    model.init_grad()
    chains, spent = model.init_chains(arguments.peer_chains), 0.0
    optimizer = torch.optim.SGD(model.parameters(), lr=arguments.peer_rate, maximize=True)
    for share in SHARES_OF_TIME:
        start = time.perf_counter() - spent
        while (spent := time.perf_counter() - start) < share * arguments.peer_seconds:
            optimizer.zero_grad(set_to_none=False)
            batch = rows[torch.randint(len(rows), weights.shape)], weights
            chains, _ = fit_batch_pcd(batch, chains, model, arguments.peer_sweeps, beta=1.0)
            optimizer.step()
        yield spent, [x.numpy().copy() for x in (model.weight_matrix, model.vbias, model.hbias)]
