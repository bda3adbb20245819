"""What a skilled user would write or pick instead.

Each peer takes binary float32 rows and a hidden size, and returns a function that makes one step for
every 100 rows.
"""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.neural_network import BernoulliRBM

ROWS_PER_STEP = 100


def _first_weights(rows, n_hidden):
    return np.random.default_rng(0).normal(0, 0.01, (rows.shape[1], n_hidden)).astype(np.float32)


def _up(model, v):
    return jax.nn.sigmoid(v @ model["w"] + model["b"])


def _down(model, h):
    return jax.nn.sigmoid(h @ model["w"].T + model["a"])


def _coins(key, p):
    return jax.random.bernoulli(key, p).astype(jnp.float32)


def _gradient(v0, h0, v1, h1):
    return {"w": (v0.T @ h0 - v1.T @ h1) / len(v0), "a": jnp.mean(v0 - v1, 0), "b": jnp.mean(h0 - h1, 0)}


def _sweep(model, hidden, key):
    first, second = jax.random.split(key)
    visible = _coins(first, _down(model, hidden))
    means = _up(model, visible)
    return visible, means, _coins(second, means)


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
        echo = _down(model, _coins(key, means))
        gradient = _gradient(batch, means, echo, _up(model, echo))
        gradient["w"] -= 0.0002 * model["w"]
        velocity = jax.tree.map(lambda v, g: 0.9 * v + 0.1 * g, velocity, gradient)
        return jax.tree.map(jnp.add, model, velocity), velocity

    return _scanned(step, rows, n_hidden, lambda model: jax.tree.map(jnp.zeros_like, model))


def jax_dbm(rows, weights, visible_bias, hidden_biases, n_sweeps):
    """Plain gradient ascent on a machine with two hidden layers. The product with the data is made once."""

    def step(carried, inputs):
        ((w1, w2, a, b1, b2), (v, h1, h2)), (batch, key) = carried, inputs
        from_below = batch @ w1
        m1 = jax.nn.sigmoid(2 * from_below + b1)
        m2 = jax.nn.sigmoid(m1 @ w2 + b2)
        for _ in range(9):
            m1 = jax.nn.sigmoid(from_below + m2 @ w2.T + b1)
            m2 = jax.nn.sigmoid(m1 @ w2 + b2)
        for keys in jax.random.split(key, (n_sweeps, 3)):
            v = _coins(keys[0], jax.nn.sigmoid(h1 @ w1.T + a))
            h1 = _coins(keys[1], jax.nn.sigmoid(v @ w1 + h2 @ w2.T + b1))
            h2 = _coins(keys[2], top := jax.nn.sigmoid(h1 @ w2 + b2))
        gradients = (
            batch.T @ m1 - v.T @ h1,
            m1.T @ m2 - h1.T @ top,
            *((x - y).sum(0) for x, y in [(batch, v), (m1, h1), (m2, top)]),
        )
        return (tuple(p + 1e-5 * g for p, g in zip(carried[0], gradients, strict=True)), (v, h1, h2)), None

    model = tuple(jnp.asarray(p, jnp.float32) for p in (*weights, visible_bias, *hidden_biases))
    chains, batches = (
        tuple(jnp.zeros((100, len(bias))) for bias in model[2:]),
        jnp.asarray(rows, jnp.float32).reshape(-1, 100, rows.shape[1]),
    )
    run = jax.jit(lambda *inputs: jax.lax.scan(step, (model, chains), inputs)[0])
    return lambda: jax.block_until_ready(run(batches, jax.random.split(jax.random.key(0), len(batches))))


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


def sklearn_pcd1(rows, n_hidden):
    peer = BernoulliRBM(n_hidden, learning_rate=0.05, batch_size=ROWS_PER_STEP, n_iter=1)
    return lambda: peer.fit(rows)
