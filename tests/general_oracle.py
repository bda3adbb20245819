"""The joint distribution of any small machine, tabulated in float64. It shares no code with harmonium.

A real unit is integrated on a grid, so only one or two fit.
"""

import itertools

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import chisquare

import harmonium as hm

STEP = 0.05
GRIDS = {"gaussian": np.arange(-14, 14, STEP) + STEP / 2, "relu": np.arange(0, 14, STEP) + STEP / 2}


def site_values(kind):
    """A row of unit values for each state. A number stands for a categorical site with that many."""
    if isinstance(kind, int):
        return np.eye(kind)
    return np.array({"binary": [0.0, 1.0], "spin": [-1.0, 1.0], **GRIDS}[kind])[:, None]


def layer_states(kinds):
    return np.array([np.concatenate([[], *state]) for state in itertools.product(*map(site_values, kinds))])


def between_sites(kinds):
    widths = [site_values(kind).shape[1] for kind in kinds]
    return 1 - block_diag(np.zeros((0, 0)), *(np.ones((width, width)) for width in widths))


class GeneralOracle:
    def __init__(self, visible, hidden, W, L, J, a, b, variance):
        self.visible, self.hidden, self.variance = visible, hidden, variance
        self.parameters = W, L, J, a, b = [np.asarray(p, np.float64) for p in (W, L, J, a, b)]
        self.v, self.h = v, h = layer_states(visible), layer_states(hidden)
        self.is_real = np.concatenate([[kind == "gaussian"] * site_values(kind).shape[1] for kind in visible])
        own_v = ((v @ L / 2 + a) * v).sum(1) - (v**2 * self.is_real / variance).sum(1) / 2
        own_h = ((h @ J / 2 + b) * h).sum(1) - (h**2).sum(1) / 2 * any(kind in GRIDS for kind in hidden)
        minus_energy = v @ W @ h.T + own_v[:, None] + own_h
        self.minus_energy, total = minus_energy, logsumexp(minus_energy)
        self.log_z = total + np.log(STEP) * sum(kind in GRIDS for kind in [*visible, *hidden])
        self.joint = np.exp(minus_energy - total)
        self.p = self.joint.sum(axis=1)
        self.log_p = logsumexp(minus_energy, axis=1) - total - np.log(STEP) * self.is_real.sum()
        self.codes = np.array(list(itertools.product(*(range(len(site_values(kind))) for kind in visible))))
        self.rows = np.column_stack(
            [c if isinstance(k, int) else site_values(k)[c, 0] for k, c in zip(visible, self.codes.T, strict=True)]
        ).astype(float)

    @classmethod
    def random(cls, visible, hidden, *, restricted=False, scale=0.6, seed=0):
        rng, masks = np.random.default_rng(seed), [between_sites(kinds) for kinds in (visible, hidden)]
        halves = [np.triu(rng.normal(0, scale, mask.shape)) * mask * (not restricted) for mask in masks]
        L, J = (half + half.T for half in halves)
        W = rng.normal(0, scale, (len(L), len(J)))
        a, b = (rng.normal(0, 0.5, len(matrix)) for matrix in (L, J))
        return cls(
            visible, hidden, W, L, J * all(kind not in GRIDS for kind in hidden), a, b, rng.uniform(0.5, 1.5, len(a))
        )

    def of(self, model):
        """The oracle of another model with the same units."""
        L, J = (
            getattr(model, f"{name}_couplings_", 0 * self.parameters[k]) for k, name in ((1, "visible"), (2, "hidden"))
        )
        W, a, b = model.weights_, model.visible_bias_, model.hidden_bias_
        return GeneralOracle(self.visible, self.hidden, W, L, J, a, b, model.visible_variance_)

    @property
    def kinds(self):
        return ["categorical" if isinstance(kind, int) else kind for kind in self.visible]

    def model(self, **settings):
        W, L, J, a, b = self.parameters
        settings |= {"visible": self.kinds, "hidden": (*self.hidden, "binary")[0], "visible_variance": self.variance}
        if "categorical" in self.kinds:
            settings["categories"] = [list(range(kind)) if isinstance(kind, int) else None for kind in self.visible]
        if not L.any() and not J.any() and self.hidden:
            return hm.RBM.from_parameters(W, a, b, **settings)
        return hm.BoltzmannMachine.from_parameters(W, a, b, visible_couplings=L, hidden_couplings=J, **settings)

    def draw(self, n_rows, seed=0):
        return self.rows[np.random.default_rng(seed).choice(len(self.p), n_rows, p=self.p)]

    def numbers(self, rows):
        """The nearest tabulated state of each row."""
        columns = [np.unique(column) for column in self.rows.T]
        codes = [
            np.searchsorted((c[1:] + c[:-1]) / 2, x) for c, x in zip(columns, np.asarray(rows, float).T, strict=True)
        ]
        return np.ravel_multi_index(codes, [len(column) for column in columns])

    def matches(self, row):
        """Which states agree with the known cells."""
        return (np.isnan(row) | np.isclose(self.rows, row)).all(axis=1)

    def moments(self, p_visible):
        """The means of the statistics of W, L, J, a and b when v follows `p_visible` and h follows the model."""
        joint = p_visible[:, None] * np.exp(self.minus_energy - logsumexp(self.minus_energy, axis=1, keepdims=True))
        v, h, p_hidden = self.v, self.h, joint.sum(axis=0)
        inner = v.T * p_visible @ v * between_sites(self.visible), h.T * p_hidden @ h * between_sites(self.hidden)
        return [v.T @ joint @ h, *inner, p_visible @ v, p_hidden @ h]

    def chance_of_fit(self, rows, p=None):
        """The p-value of Pearson's test that the rows come from `p`, with rare states pooled."""
        observed = np.bincount(self.numbers(rows), minlength=len(self.p))
        expected = len(rows) * (self.p if p is None else p / p.sum())
        rare = expected < 5
        observed, expected = (np.append(x[~rare], x[rare].sum()) for x in (observed, expected))
        return (
            chisquare(observed[expected > 0], expected[expected > 0]).pvalue
            if not observed[expected == 0].any()
            else 0.0
        )
