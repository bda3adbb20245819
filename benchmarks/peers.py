"""What a skilled user would write or pick instead of the RBM's training and sampling.

Each peer takes float32 rows and a hidden size, and returns a function that makes one step for every 100 rows.
"""

import jax
import jax.numpy as jnp
import numpy as np
import torch

ROWS_PER_STEP = 100


def _first_weights(rows, n_hidden):
    return np.random.default_rng(0).normal(0, 0.01, (rows.shape[1], n_hidden)).astype(np.float32)


def _up(model, v):
    return jax.nn.sigmoid(v @ model["w"] + model["b"])


def _down(model, h):
    return jax.nn.sigmoid(h @ model["w"].T + model["a"])


def coins(key, p):
    return jax.random.bernoulli(key, p).astype(jnp.float32)


def _gradient(v0, h0, v1, h1):
    return {"w": (v0.T @ h0 - v1.T @ h1) / len(v0), "a": jnp.mean(v0 - v1, 0), "b": jnp.mean(h0 - h1, 0)}


def _sweep(model, hidden, key):
    first, second = jax.random.split(key)
    visible = coins(first, _down(model, hidden))
    means = _up(model, visible)
    return visible, means, coins(second, means)


def _scanned(step, rows, n_hidden, memory):
    """The whole pass as one compiled loop. `step` maps (model, memory, batch, key) to (model, memory)."""
    model = {"w": _first_weights(rows, n_hidden), "a": jnp.zeros(rows.shape[1]), "b": jnp.zeros(n_hidden)}
    batches = rows.reshape(-1, ROWS_PER_STEP, rows.shape[1])
    inputs = jax.device_put(((model, memory(model)), (batches, jax.random.split(jax.random.key(0), len(batches)))))
    loop = jax.jit(lambda start, each: jax.lax.scan(lambda now, x: (step(*now, *x), None), start, each))
    return lambda: jax.block_until_ready(loop(*inputs))


def _chains(model):
    return jnp.zeros((ROWS_PER_STEP, len(model["b"])))


def jax_gibbs(rows, n_hidden):
    return _scanned(lambda model, hidden, _, key: (model, _sweep(model, hidden, key)[2]), rows, n_hidden, _chains)


def jax_pcd1(rows, n_hidden):
    def step(model, hidden, batch, key):
        visible, means, hidden = _sweep(model, hidden, key)
        gradient = _gradient(batch, _up(model, batch), visible, means)
        return jax.tree.map(lambda p, g: p + 0.05 * g, model, gradient), hidden

    return _scanned(step, rows, n_hidden, _chains)


def jax_cd1(rows, n_hidden):
    def step(model, velocity, batch, key):
        means = _up(model, batch)
        echo = _down(model, coins(key, means))
        gradient = _gradient(batch, means, echo, _up(model, echo))
        gradient["w"] -= 0.0002 * model["w"]
        velocity = jax.tree.map(lambda v, g: 0.9 * v + 0.1 * g, velocity, gradient)
        return jax.tree.map(jnp.add, model, velocity), velocity

    return _scanned(step, rows, n_hidden, lambda model: jax.tree.map(jnp.zeros_like, model))


def jax_gaussian_pcd1(rows, n_hidden):
    """With variances fixed at 1."""

    def step(model, hidden, batch, key):
        first, second = jax.random.split(key)
        visible = hidden @ model["w"].T + model["a"] + jax.random.normal(first, batch.shape)
        gradient = _gradient(batch, _up(model, batch), visible, means := _up(model, visible))
        return jax.tree.map(lambda p, g: p + 0.001 * g, model, gradient), coins(second, means)

    return _scanned(step, rows, n_hidden, _chains)


def jax_tempering(rows, n_hidden, n_temperatures=12):
    betas = jnp.linspace(1, 0, n_temperatures)[:, None, None] ** 2

    def step(model, memory, batch, key):
        (hidden, parity), keys, rungs = memory, jax.random.split(key, 3), jnp.arange(n_temperatures)
        visible = coins(keys[0], jax.nn.sigmoid(betas * (hidden @ model["w"].T + model["a"])))
        fields, own = visible @ model["w"] + model["b"], visible @ model["a"]
        partners = (rungs + 1 - 2 * ((rungs + parity) % 2)).clip(0, n_temperatures - 1)
        here, there = (b[..., 0] * own + jax.nn.softplus(b * fields).sum(-1) for b in (betas, betas[partners]))
        chances = jnp.log(jax.random.uniform(keys[1], own.shape))[jnp.minimum(rungs, partners)]
        swaps = (chances < there - here + (there - here)[partners])[..., None]
        means = jax.nn.sigmoid(betas * jnp.where(swaps, fields[partners], fields))
        gradient = _gradient(batch, _up(model, batch), jnp.where(swaps[0], visible[1], visible[0]), means[0])
        return jax.tree.map(lambda p, g: p + 0.05 * g, model, gradient), (coins(keys[2], means), 1 - parity)

    return _scanned(step, rows, n_hidden, lambda model: (jnp.stack([_chains(model)] * n_temperatures), 0))


def jax_ratings(rows, n_hidden, n_levels=5):
    """CD-1 on dense one-hot ratings, in which an unrated item is all zeros."""

    def step(model, _, batch, key):
        means, by_item = _up(model, batch), (len(batch), -1, n_levels)
        chances = jax.nn.softmax((coins(key, means) @ model["w"].T + model["a"]).reshape(by_item))
        echo = (chances * batch.reshape(by_item).sum(-1, keepdims=True)).reshape(batch.shape)
        return jax.tree.map(lambda p, g: p + 0.05 * g, model, _gradient(batch, means, echo, _up(model, echo))), None

    return _scanned(step, rows, n_hidden, lambda model: None)


def torch_pcd1(rows, n_hidden):
    weights, hidden = torch.tensor(_first_weights(rows, n_hidden)), torch.zeros(ROWS_PER_STEP, n_hidden)
    a, b = torch.zeros(rows.shape[1]), torch.zeros(n_hidden)
    signs = torch.tensor([0.05, -0.05]).repeat_interleave(ROWS_PER_STEP) / ROWS_PER_STEP

    def one_pass():
        for batch in torch.from_numpy(rows).split(ROWS_PER_STEP):
            chances = torch.addmm(a, hidden, weights.T).sigmoid_()
            visible = torch.cat([batch, torch.rand_like(chances).lt_(chances)])
            means = torch.addmm(b, visible, weights).sigmoid_()
            hidden.uniform_().lt_(means[ROWS_PER_STEP:])
            a.addmv_(visible.T, signs)
            b.addmv_(means.T, signs)
            weights.addmm_(visible.T, means.mul_(signs[:, None]))

    return one_pass


def torch_cd1(rows, n_hidden):
    weights = torch.tensor(_first_weights(rows, n_hidden))
    a, b = torch.zeros(rows.shape[1]), torch.zeros(n_hidden)
    groups = [{"params": [weights], "weight_decay": 0.0002}, {"params": [a, b]}]
    optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9, fused=True)

    def one_pass():
        for batch in torch.from_numpy(rows).split(ROWS_PER_STEP):
            h0 = torch.addmm(b, batch, weights).sigmoid_()
            echo = torch.addmm(a, torch.rand_like(h0).lt_(h0), weights.T).sigmoid_()
            h1 = torch.addmm(b, echo, weights).sigmoid_()
            weights.grad = torch.cat([echo, batch]).T @ torch.cat([h1, -h0]).div_(len(batch))
            a.grad, b.grad = (echo - batch).mean(0), (h1 - h0).mean(0)
            optimizer.step()

    return one_pass
