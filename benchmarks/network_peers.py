"""JAX and PyTorch for passes through layers, and for backpropagation. Each function returns both contenders."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from machine_peers import compiled

torch.set_flush_denormal(True)


def _in_both(function, rows, *parameters):
    """`function` takes a namespace of activations first."""
    tensors = jax.tree.map(lambda x: torch.from_numpy(np.ascontiguousarray(x)), (rows, *parameters))
    in_torch = torch.inference_mode()(lambda: function(torch.nn.functional, *tensors).numpy())
    return {"JAX": compiled(partial(function, jax.nn), rows, *parameters), "PyTorch": in_torch}


def _forward(nn, rows, weights, biases, linear=(), thin=lambda rows, k: rows):
    for k, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
        rows = thin(rows, k) @ matrix + bias
        rows = rows if k in linear else nn.sigmoid(rows)
    return rows


def forward(rows, weights, biases, linear=()):
    """The layers are logistic, except those in `linear`."""
    return _in_both(partial(_forward, linear=linear), rows, weights, biases)


def probabilities(rows, weights, biases):
    def run(nn, *given):
        return nn.softmax(_forward(nn, *given, linear=[len(weights) - 1]), -1)

    return _in_both(run, rows, weights, biases)


def free_energy(rows, weights, biases):
    return _in_both(lambda nn, x, w, a, b: -(x @ a) - nn.softplus(x @ w + b).sum(1), rows, *weights, *biases)


_LOSSES = {
    "binary": (lambda f, y: (jax.nn.softplus(f) - f * y).mean(), torch.nn.functional.binary_cross_entropy_with_logits),
    "categorical": (lambda f, y: -(jax.nn.log_softmax(f) * y).mean(), torch.nn.functional.cross_entropy),
    "gaussian": (lambda f, y: jnp.square(f - y).mean(), torch.nn.functional.mse_loss),
}


def epoch(inputs, targets, weights, biases, output, batch_size, dropout=0.0, linear=()):
    """One pass of Adam, which PyTorch fuses. `output` is the kind of the last layer's units."""
    linear, (jax_loss, torch_loss) = [*linear, len(weights) - 1], _LOSSES[output]
    batches = [x[: len(x) // batch_size * batch_size].reshape(-1, batch_size, x.shape[1]) for x in (inputs, targets)]

    def jax_step(now, each):
        (model, means, squares), (x, y, key) = now, each

        def thin(rows, k):
            kept = jax.random.bernoulli(jax.random.fold_in(key, k), 1 - dropout, rows.shape)
            return rows * kept / (1 - dropout) if dropout else rows

        gradient = jax.grad(lambda model: jax_loss(_forward(jax.nn, x, *model, linear, thin), y))(model)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradient)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, gradient)
        return (
            jax.tree.map(lambda p, m, s: p - 1e-4 * m / (s**0.5 + 1e-8), model, means, squares),
            means,
            squares,
        ), None

    def jax_epoch(model, batches):
        zeros, keys = jax.tree.map(jnp.zeros_like, model), jax.random.split(jax.random.key(0), len(batches[0]))
        return jax.lax.scan(jax_step, (model, zeros, zeros), (*batches, keys))[0][0]

    model = jax.tree.map(lambda x: torch.tensor(np.ascontiguousarray(x), requires_grad=True), (weights, biases))
    optimizer = torch.optim.Adam(jax.tree.leaves(model), 1e-4, fused=True)

    def torch_epoch():
        nn = torch.nn.functional
        for x, y in zip(*map(torch.from_numpy, batches), strict=True):
            optimizer.zero_grad()
            torch_loss(_forward(nn, x, *model, linear, lambda rows, k: nn.dropout(rows, dropout)), y).backward()
            optimizer.step()

    return {"JAX": compiled(jax_epoch, (weights, biases), batches), "PyTorch": torch_epoch}
