"""The whole joint distribution of a small RBM, tabulated in float64. It shares no code with harmonium."""

import itertools

import numpy as np
from scipy.special import expit, logsumexp
from scipy.stats import chisquare


def all_states(n_units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n_units)))


def state_numbers(rows):
    return np.asarray(rows).astype(int) @ (1 << np.arange(np.shape(rows)[1])[::-1])


def random_parameters(n_visible, n_hidden, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return (
        scale * rng.normal(size=(n_visible, n_hidden)),
        rng.normal(size=n_visible),
        rng.normal(size=n_hidden),
    )


class Oracle:
    def __init__(self, weights, visible_bias, hidden_bias):
        self.parameters = w, a, b = [np.asarray(p, np.float64) for p in (weights, visible_bias, hidden_bias)]
        self.v, self.h = all_states(len(a)), all_states(len(b))
        minus_energy = self.v @ w @ self.h.T + (self.v @ a)[:, None] + self.h @ b
        self.log_z = logsumexp(minus_energy)
        self.joint = np.exp(minus_energy - self.log_z)
        self.log_p = logsumexp(minus_energy, axis=1) - self.log_z
        self.p = np.exp(self.log_p)

    @classmethod
    def of(cls, model):
        return cls(model.weights_, model.visible_bias_, model.hidden_bias_)

    def draw(self, n_rows, seed=0):
        return self.v[np.random.default_rng(seed).choice(len(self.v), n_rows, p=self.p)]

    def hidden_given_visible(self):
        return self.joint / self.joint.sum(axis=1, keepdims=True)

    def visible_given_hidden(self):
        return (self.joint / self.joint.sum(axis=0)).T

    def moments(self, p_visible):
        """The means of vhᵀ, v and h when v follows `p_visible` and h follows the model."""
        joint = p_visible[:, None] * self.hidden_given_visible()
        return self.v.T @ joint @ self.h, p_visible @ self.v, joint.sum(axis=0) @ self.h

    def pseudo_likelihood(self):
        numbers = np.arange(len(self.v))
        flips = [self.log_p[numbers ^ (1 << k)] for k in range(self.v.shape[1])]
        return sum(self.log_p - np.logaddexp(self.log_p, flipped) for flipped in flips)

    def mean_2006_gradient(self, rows):
        """The expected CD-1 statistics of rbm.m, and its expected squared error, over the hidden draws."""
        w, a, b = self.parameters
        positive = expit(rows @ w + b)
        chance = np.prod(np.where(self.h[None], positive[:, None], 1 - positive[:, None]), axis=2)
        fantasy = expit(self.h @ w.T + a)
        negative, share = expit(fantasy @ w + b), chance.mean(axis=0)
        gradient = (
            rows.T @ positive / len(rows) - fantasy.T @ (share[:, None] * negative),
            rows.mean(axis=0) - share @ fantasy,
            positive.mean(axis=0) - share @ negative,
        )
        return gradient, np.sum(chance * np.square(rows[:, None] - fantasy).sum(axis=2)) / len(rows)


def frequencies(rows):
    return np.bincount(state_numbers(rows), minlength=2 ** np.shape(rows)[1]) / len(rows)


def chance_of_fit(rows, p):
    """The p-value of Pearson's test that the rows come from `p`, with rare states pooled."""
    observed, expected = frequencies(rows) * len(rows), p * len(rows)
    if observed[p == 0].any():
        return 0.0
    rare = expected < 5
    observed, expected = (np.append(x[~rare], x[rare].sum()) for x in (observed, expected))
    return chisquare(observed[expected > 0], expected[expected > 0]).pvalue
