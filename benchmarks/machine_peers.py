"""Hand-tuned JAX for fitted machines and for deep ones. Each peer returns a function that does the whole job.

A layered machine is a list of weights and a list of biases, from the visible layer up. Couplings within a layer are
a matrix over units, of which each site has `width`: one for a binary site, else one for each category.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid, softplus
from peers import ROWS_PER_STEP, coins
from scipy.optimize import minimize

N_CHAINS = 100
_RATE = 1e-5  # On sums over rows.
_MEAN_FIELD_SWEEPS, _TOLERANCE = 30, 1e-4


def compiled(function, *arguments):
    """The arguments are on the device before the clock starts."""
    arguments, function = jax.device_put(arguments), jax.jit(function)
    return lambda: jax.device_get(function(*arguments))


def _repeat(step, start, n_steps, *schedules):
    keys = jax.random.split(jax.random.key(0), n_steps)
    return jax.lax.scan(lambda now, each: (step(now, *each), None), start, (keys, *schedules))[0]


def _train(step, model, chains, rows, batch_size=ROWS_PER_STEP):
    """`step` maps (model, chains, key, batch) to the gradient and the new chains."""

    def update(now, key, batch):
        gradient, chains = step(*now, key, batch)
        return jax.tree.map(lambda p, g: p + _RATE * g, now[0], gradient), chains

    batches = rows[: len(rows) // batch_size * batch_size].reshape(-1, batch_size, rows.shape[1])
    return compiled(lambda start, batches: _repeat(update, start, len(batches), batches), (model, chains), batches)


def _field(weights, biases, states, k):
    field = biases[k] + (states[k - 1] @ weights[k - 1] if k else 0)
    return field + (states[k + 1] @ weights[k].T if k < len(weights) else 0)


def _sweep(weights, biases, states, key):
    states = list(states)
    for k, own in enumerate(jax.random.split(key, len(biases))):
        states[k] = coins(own, sigmoid(_field(weights, biases, states, k)))
    return states


def _chains(biases):
    return [jnp.zeros((N_CHAINS, len(bias))) for bias in biases]


def _moments(states):
    return [x.T @ y for x, y in pairwise(states)], [x.sum(0) for x in states]


def _gap(data, model):
    return jax.tree.map(jnp.subtract, _moments(data), _moments(model))


def sample(weights, biases, n_steps, given=None, below=()):
    """`given` has NaN in its free cells. `below` lists (weights, bias) of directed layers to draw afterwards."""

    def run(weights, biases, below):
        def step(states, key):
            states = list(states)
            for k, own in reversed(list(enumerate(jax.random.split(key, len(biases))))):
                states[k] = coins(own, sigmoid(_field(weights, biases, states, k)))
            return states if given is None else [jnp.where(np.isnan(given), states[0], given), *states[1:]]

        rows = _repeat(step, _chains(biases), n_steps)[0]
        for k, (matrix, bias) in enumerate(below):
            rows = coins(jax.random.key(k), sigmoid(rows @ matrix + bias))
        return rows

    return compiled(run, weights, biases, below)


def annealing_weights(weights, biases, n_steps):
    """The first hidden layer is summed out, and its field also serves the sweep."""

    def run(weights, biases):
        def step(now, key, old, new):
            (*states, total), keys = now, jax.random.split(key, len(biases))
            field = _field(weights, biases, states, 1)
            total += (softplus(new * field) - softplus(old * field)).sum(1)
            states[1] = coins(keys[1], sigmoid(new * field))
            for k in range(0, len(biases), 2):
                total += (new - old) * (states[k] @ biases[k])
                states[k] = coins(keys[k], sigmoid(new * _field(weights, biases, states, k)))
            return *states, total

        betas = jnp.linspace(0, 1, n_steps + 1)
        return _repeat(step, (*_chains(biases), jnp.zeros(N_CHAINS)), n_steps, betas[:-1], betas[1:])[-1]

    return compiled(run, weights, biases)


def exact_log_partition(weights, biases):
    """In float64, over the hidden states."""

    def run(weights, visible_bias, hidden_bias):
        states = (jnp.arange(2 ** len(hidden_bias))[:, None] >> jnp.arange(len(hidden_bias)) & 1).astype(float)
        terms = jax.lax.map(
            lambda h: h @ hidden_bias + softplus(weights @ h + visible_bias).sum(), states, batch_size=256
        )
        return jax.nn.logsumexp(terms)

    with jax.enable_x64():
        return jax.enable_x64()(compiled(run, *(np.float64(p) for p in (*weights, *biases))))


def pseudo_likelihood(weights, biases, rows):
    def run(weights, visible_bias, hidden_bias, rows):
        def of_row(row):
            signs, field = 1 - 2 * row, row @ weights + hidden_bias
            gains = softplus(field + signs[:, None] * weights).sum(1) - softplus(field).sum() + signs * visible_bias
            return -softplus(gains).sum()

        return jax.lax.map(of_row, rows)

    return compiled(run, *weights, *biases, rows)


def _settled(step, start):
    def advance(now):
        means = step(now[0])
        return means, jnp.abs(means[0] - now[0][0]).max(), now[2] + 1

    return jax.lax.while_loop(
        lambda now: (now[1] > _TOLERANCE) & (now[2] < _MEAN_FIELD_SWEEPS), advance, (start, 1.0, 0)
    )[0]


def impute(weights, biases, rows):
    """By mean field."""

    def run(weights, biases, rows):
        def step(means):
            means = list(means)
            for k in [*range(1, len(biases)), 0]:
                means[k] = sigmoid(_field(weights, biases, means, k))
            return [jnp.where(jnp.isnan(rows), means[0], rows), *means[1:]]

        return _settled(step, [jnp.nan_to_num(rows), *(jnp.zeros((len(rows), len(b))) for b in biases[1:])])[0]

    return compiled(run, weights, biases, rows)


def _mean_field(weights, biases, rows):
    """For two hidden layers: their first means, and a sweep. The product with the rows is made once."""
    from_below = rows @ weights[0]

    def with_top(lower):
        return lower, sigmoid(lower @ weights[1] + biases[2])

    start = with_top(sigmoid(2 * from_below + biases[1]))
    return lambda means: with_top(sigmoid(from_below + means[1] @ weights[1].T + biases[1])), start


def dbm_transform(weights, biases, rows):
    return compiled(lambda *given: _settled(*_mean_field(*given))[1], weights, biases, rows)


def dbm_free_energy(weights, biases, rows):
    def run(weights, biases, rows):
        lower, upper = _settled(*_mean_field(weights, biases, rows))
        entropy = sum((jax.scipy.special.entr(x) + jax.scipy.special.entr(1 - x)).sum(1) for x in (lower, upper))
        pairs = (_field(weights, biases, [rows, lower, upper], 1) * lower).sum(1)
        return -(rows @ biases[0] + upper @ biases[2] + pairs + entropy)

    return compiled(run, weights, biases, rows)


def dbm_fit(weights, biases, rows):
    """Ten sweeps of mean field on each batch, and one of the chains."""

    def step(model, chains, key, batch):
        sweep, means = _mean_field(*model, batch)
        for _ in range(9):
            means = sweep(means)
        chains = _sweep(*model, chains, key)
        return _gap([batch, *means], chains), chains

    return _train(step, (weights, biases), _chains(biases), rows)


def up_down(weights, biases, rows):
    """For two hidden layers, with persistent chains in the top RBM."""

    def step(model, chains, key, batch):
        (top, (up, up_bias), (down, down_bias)), keys = model, jax.random.split(key, 3)
        wake, chains = coins(keys[0], sigmoid(batch @ up + up_bias)), _sweep(*top, chains, keys[1])
        dream = coins(keys[2], sigmoid(chains[0] @ down + down_bias))
        up_errors, down_errors = chains[0] - sigmoid(dream @ up + up_bias), batch - sigmoid(wake @ down + down_bias)
        top_gradient = _gap([wake, sigmoid(wake @ top[0][0] + top[1][1])], chains)
        return (
            top_gradient,
            (dream.T @ up_errors, up_errors.sum(0)),
            (wake.T @ down_errors, down_errors.sum(0)),
        ), chains

    model = (weights[1:], biases[1:]), (weights[0], biases[1]), (weights[0].T, biases[0])
    return _train(step, model, _chains(biases[1:]), rows)


def belief_bound(weights, biases, recognition, rows, n_draws):
    def run(weights, biases, recognition, rows):
        up = rows @ recognition[0] + recognition[1]

        def step(total, key):
            hidden = coins(key, sigmoid(up))
            down = hidden @ weights[0].T + biases[0]
            total += (rows * down - softplus(down)).sum(1) - (hidden * up - softplus(up)).sum(1)
            return total + hidden @ biases[1] + softplus(hidden @ weights[1] + biases[2]).sum(1)

        return -_repeat(step, jnp.zeros(len(rows)), n_draws) / n_draws

    return compiled(run, weights, biases, recognition, rows)


def _sweep_in_turn(couplings, bias, states, key, width):
    """`states` has a row for each unit, so that a site's update is one short product."""

    def site(states, each):
        k, rows, own, chance = each
        field = rows @ states + own
        if width == 1:
            new = chance < sigmoid(field)
        else:
            new = jax.nn.one_hot((jax.nn.softmax(field, axis=0).cumsum(0)[:-1] < chance).sum(0), width, axis=0)
        return jax.lax.dynamic_update_slice(states, new.astype(jnp.float32), (k * width, 0)), None

    n_sites = len(bias) // width
    chances = jax.random.uniform(key, (n_sites, 1, states.shape[1]))
    each = jnp.arange(n_sites), couplings.reshape(n_sites, width, -1), bias.reshape(n_sites, width, 1), chances
    return jax.lax.scan(site, states, each)[0]


def sample_in_turn(couplings, bias, n_steps, width=1):
    def run(couplings, bias):
        return _repeat(lambda x, key: _sweep_in_turn(couplings, bias, x, key, width), _chains([bias])[0].T, n_steps).T

    return compiled(run, np.float32(couplings), np.float32(bias))


def pairwise_fit(rows, method, width=1):
    """An Ising or Potts model, by "pcd" or "pseudo_likelihood"."""
    sites = np.arange(rows.shape[1]) // width

    def step(model, chains, key, batch):
        if method == "pcd":
            chains = _sweep_in_turn(*model, chains, key, width)
            pairs, singles = batch.T @ batch - chains @ chains.T, batch.sum(0) - chains.sum(1)
        else:
            fields = batch @ model[0] + model[1]
            means = sigmoid(fields) if width == 1 else jax.nn.softmax(fields.reshape(len(batch), -1, width))
            errors = batch - means.reshape(batch.shape)
            pairs, singles = (half := batch.T @ errors) + half.T, errors.sum(0)
        return (jnp.where(jnp.asarray(sites)[:, None] != sites, pairs, 0), singles), chains

    model = jnp.zeros((len(sites), len(sites))), jnp.zeros(len(sites))
    return _train(step, model, _chains(model[1:])[0].T, rows)


def exact_fit(rows, n_iterations):
    """L-BFGS on an Ising model's enumerated moments, in float64. The diagonal holds the biases."""
    n = rows.shape[1]

    @jax.jit
    def loss_and_gradient(flat, states, moments):
        log_weights = ((states @ flat.reshape(n, n)) * states).sum(1)
        log_z = jax.nn.logsumexp(log_weights)
        return log_z - flat @ moments, ((states.T * jnp.exp(log_weights - log_z)) @ states).ravel() - moments

    @jax.enable_x64()
    def run():
        given = jnp.asarray(np.arange(2**n)[:, None] >> np.arange(n) & 1, float), (rows.T @ rows / len(rows)).ravel()
        options = {"maxiter": n_iterations}
        return minimize(loss_and_gradient, np.zeros(n * n), given, "L-BFGS-B", jac=True, options=options).x

    return run
