"""Approximate inverses of a block's normal matrix, for conjugate gradients."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

Preconditioner = Callable[[NDArray], NDArray]


def jacobi(design: NDArray, penalty_diagonal: NDArray) -> Preconditioner:
    """The inverse of the diagonal."""
    diagonal = np.einsum("ni,ni->i", design, design) / len(design)
    diagonal = diagonal + np.resize(penalty_diagonal, len(diagonal))
    diagonal[diagonal == 0] = 1
    return lambda residual: residual / diagonal


class Kronecker:
    """Takes the design's covariance for that among components ⊗ that among the mode's entries.

    Entries that move together, as stocks do, are what slows conjugate gradients, and they do so in
    every component and sweep. So their covariance and the penalty, which must be positive definite,
    are diagonalised together once.
    """

    def __init__(self, design: NDArray, penalty: NDArray) -> None:
        entries = design.reshape(-1, len(penalty))
        covariance = (entries.T @ entries).astype(float)
        covariance /= covariance.trace() or 1
        variances, self._basis = linalg.eigh(covariance, penalty)
        self._variances = variances.clip(0)

    def __call__(self, design: NDArray) -> Preconditioner:
        """The inverse for this sweep's design."""
        cells = design.reshape(len(design), -1, len(self._basis))
        variances, components = np.linalg.eigh((cells @ cells.mT).mean(0, dtype=float))
        gains = 1 / (1 + np.outer(variances.clip(0), self._variances))

        def inverse(residual: NDArray) -> NDArray:
            turned = components.T @ residual.reshape(gains.shape) @ self._basis
            return (components @ (gains * turned) @ self._basis.T).ravel()

        return inverse


def cholesky(normal: NDArray) -> Preconditioner:
    """The inverse of the matrix, its diagonal raised just enough to survive rounding."""
    diagonal = np.where(normal.diagonal() > 0, normal.diagonal(), 1)
    factorise = linalg.get_lapack_funcs("potrf", [normal])
    substitute = linalg.get_blas_funcs("trsv", [normal])
    lift, failed = np.finfo(normal.dtype).eps ** 0.75, True
    while failed:
        np.fill_diagonal(normal, diagonal * (1 + lift))
        root, failed = factorise(normal.T, lower=True, clean=False)
        lift *= 100
    return lambda residual: substitute(
        root, substitute(root, residual, lower=True), lower=True, trans=1
    ).astype(float)
