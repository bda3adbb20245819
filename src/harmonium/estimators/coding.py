"""Directed models that turn rows into codes and back."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium.data.encoding import Encoded, Encoding
from harmonium.estimators.deep import DeepModel
from harmonium.estimators.piecewise import piecewise
from harmonium.model.network import Network
from harmonium.sampling.forward import forward_means


class CodingModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DeepModel):
    def _halves(self) -> tuple[Network, Network]:
        """The encoder and the decoder."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Pretrain and fine-tune on the rows of `X`. `y` is ignored.

        An error leaves the estimator as it was. Ctrl-C leaves it with what it has learned.
        """
        return self._fit(X, None, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fine-tune for one pass over `X`, at a constant rate. The first call also pretrains on its rows."""
        return self._fit(X, None, sample_weight, streaming=True)

    @piecewise
    def transform(self, X: Any) -> Any:
        """The top hidden layer's means: float32 of shape (rows, units)."""
        return forward_means(self._backend(), self._halves()[0], self._filled(self._encode_inputs(X)))

    def inverse_transform(self, X: Any) -> Any:
        """Each column's mean, or most probable category, given rows like those that `transform` returns."""
        decoder, backend = self._halves()[1], self._backend()
        kind = "binary" if decoder.layers[0].units.is_binary else "gaussian"
        codes = Encoding.for_parameters(decoder.layers[0].size, kind).encode(backend, X, "inverse_transform")
        if codes.gaps is not None:
            raise ValueError("X holds NaN. Give rows like those that transform returns.")
        out = self.encoding_.decode(forward_means(backend, decoder, codes.rows), states=False)
        if hasattr(out, "iloc") and hasattr(X, "iloc"):
            out.index = X.index
        return out

    def reconstruct(self, X: Any) -> Any:
        """`inverse_transform(transform(X))`, in the form and units of `X`."""
        table = self._encode_inputs(X)
        return self.encoding_.decode(self._echo(table), table, states=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.hidden_layer_sizes_[-1]

    def _echo(self, table: Encoded) -> np.ndarray:
        encoder, decoder = self._halves()
        return forward_means(self._backend(), encoder.followed_by(decoder), self._filled(table))
