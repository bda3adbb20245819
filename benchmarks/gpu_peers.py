"""PCD-1 as a skilled user would run it on a GPU. Each peer returns a function that makes a number of steps."""

from types import SimpleNamespace

import torch

RATE = 0.01


def _stepping(step, rows, batch_size):
    def run(n_steps):
        for first in range(0, n_steps, len(rows) // batch_size):
            batches = torch.randperm(len(rows), device=rows.device).split(batch_size)[: len(rows) // batch_size]
            for batch in batches[: n_steps - first]:
                step(rows[batch])
        torch.cuda.synchronize()

    return run


def eager(rows, n_hidden, batch_size, precision):
    """Five products and as few other kernels as eager PyTorch allows.

    In "bfloat16" and "float16" even the weights are kept so, which is the fastest way but loses small updates.
    """
    dtype = torch.float32 if precision == "tf32" else getattr(torch, precision)
    rows, like = torch.tensor(rows).to("cuda", dtype), {"device": "cuda", "dtype": dtype}
    weights, hidden = 0.01 * torch.randn(rows.shape[1], n_hidden, **like), torch.zeros(batch_size, n_hidden, **like)
    a, b, share = torch.zeros(rows.shape[1], **like), torch.zeros(n_hidden, **like), RATE / batch_size

    def step(batch):
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        visible = torch.bernoulli(torch.addmm(a, hidden, weights.T).sigmoid_())
        means, given = torch.addmm(b, visible, weights).sigmoid_(), torch.addmm(b, batch, weights).sigmoid_()
        torch.bernoulli(means, out=hidden)
        weights.addmm_(batch.T, given, alpha=share).addmm_(visible.T, means, alpha=-share)
        a.add_((batch - visible).sum(0), alpha=share)
        b.add_((given - means).sum(0), alpha=share)
        torch.backends.cuda.matmul.allow_tf32 = False

    return _stepping(step, rows, batch_size)


def rbms(rows, n_hidden, batch_size):
    """The package's own update, without the file that its loop writes."""
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    rows, weights = torch.tensor(rows).to("cuda", torch.float32), torch.ones(batch_size, device="cuda")
    model = BBRBM.init_parameters(n_hidden, SimpleNamespace(data=rows), torch.device("cuda"), torch.float32)
    model.init_grad()
    chains, optimizer = model.init_chains(batch_size), torch.optim.SGD(model.parameters(), lr=RATE, maximize=True)

    def step(batch):
        optimizer.zero_grad(set_to_none=False)
        chains.update(fit_batch_pcd((batch, weights), chains, model, 1, beta=1.0)[0])
        optimizer.step()

    return _stepping(step, rows, batch_size)
