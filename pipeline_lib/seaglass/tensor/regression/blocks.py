"""One mode's penalised least-squares problem, with the other modes fixed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from seaglass.tensor.regression.preconditioners import Kronecker, Preconditioner, cholesky, jacobi

DIRECT_UNKNOWNS = 200  # up to here a factorisation is cheaper than iterating
FACTORISED_UNKNOWNS = 5_000  # past here the normal matrix is never formed
MOST_ITERATIONS = 2_000
KRONECKER_RATIO = 100  # of size² to samples × rank, past which its set-up costs more than it saves


class Block:
    """Minimises mean((design · u − y)²) + Σ_r u_rᵀ P u_r over a factor u of shape (rank, size).

    A large block runs conjugate gradients from the factor's last value. When they are slow, a
    Cholesky factor becomes their preconditioner, and serves later sweeps until it is stale.
    """

    def __init__(self, penalty: sparse.csr_array) -> None:
        self.penalty = penalty.toarray() if penalty.shape[0] <= DIRECT_UNKNOWNS else penalty
        self._joins_entries = penalty.count_nonzero() > np.count_nonzero(penalty.diagonal())
        self._kronecker: Kronecker | None = None
        self._cholesky: Preconditioner | None = None

    def costs(self, factor: NDArray) -> NDArray:
        """Each component's penalty."""
        return np.vecdot(factor, (self.penalty @ factor.T).T)

    def solve(self, design: NDArray, y: NDArray, start: NDArray) -> NDArray:
        """The factor that minimises the penalised squared error, with the other factors fixed."""
        if start.size <= DIRECT_UNKNOWNS:
            design = design.astype(float, copy=False)
            solution = self.solve_normal(design.T @ design / len(y), y @ design / len(y))
        else:
            solution = self._iterate(design, y, start.ravel())
        return solution.reshape(start.shape)

    def solve_normal(self, gram: NDArray, right: NDArray) -> NDArray:
        """The same, flattened, from the unpenalised normal equations. It overwrites `gram`."""
        return _solve_directly(self._penalised(gram), right)

    def solve_entries(self, grams: NDArray, rights: NDArray, start: NDArray) -> NDArray:
        """The same where only the penalty ties the mode's entries to each other.

        Their normal equations are `grams`, ([size,] rank, rank), and `rights`, (size, rank).
        """
        own = self.penalty.diagonal()[:, None, None] * np.eye(len(start))
        inverses = np.linalg.pinv(grams + own, 1e-13, hermitian=True)
        if not self._joins_entries:
            return np.matvec(inverses, rights).T

        def product(flat: NDArray) -> NDArray:
            u = flat.reshape(rights.shape)
            return (np.matvec(grams, u) + self.penalty @ u).ravel()

        def apart(flat: NDArray) -> NDArray:
            return np.matvec(inverses, flat.reshape(rights.shape)).ravel()

        matrix, inverse = (_operator(f, start.size) for f in (product, apart))
        solution, _ = cg(
            matrix, rights.ravel(), start.T.ravel(), rtol=1e-11, maxiter=MOST_ITERATIONS, M=inverse
        )
        return solution.reshape(rights.shape).T

    def _iterate(self, design: NDArray, y: NDArray, start: NDArray) -> NDArray:
        samples, unknowns = design.shape
        size = self.penalty.shape[0]
        right = (y.astype(design.dtype) @ design / samples).astype(float)

        def product(u: NDArray) -> NDArray:
            fit = design @ u.astype(design.dtype) @ design / samples
            return fit + (self.penalty @ u.reshape(-1, size).T).T.ravel()

        def run(u: NDArray, preconditioner: Preconditioner, iterations: int) -> tuple[NDArray, int]:
            matrix, inverse = (_operator(f, unknowns) for f in (product, preconditioner))
            tolerance = 1e-5 if design.dtype == np.float32 else 1e-11
            return cg(matrix, right, u, rtol=tolerance, maxiter=iterations, M=inverse)

        if unknowns > FACTORISED_UNKNOWNS:
            return run(start, self._approximate_inverse(design), MOST_ITERATIONS)[0]
        # About half of what a factorisation costs, counted in iterations.
        patience = int(unknowns * (1 + unknowns / (3 * samples)) / 25)
        if self._cholesky:
            solution, unfinished = run(start, self._cholesky, patience // 2)
        else:
            solution, unfinished = run(start, self._approximate_inverse(design), patience)
        if unfinished:
            self._cholesky = cholesky(self._penalised(design.T @ design / samples))
            solution, _ = run(solution, self._cholesky, patience)
        return solution

    def _approximate_inverse(self, design: NDArray) -> Preconditioner:
        diagonal = self.penalty.diagonal()
        if not self._kronecker and len(diagonal) ** 3 <= KRONECKER_RATIO * design.size:
            ridge = self.penalty.sum(1).min()  # a Laplacian's rows sum to 0
            if ridge > 1e-10 * diagonal.max():
                self._kronecker = Kronecker(design, self._dense_penalty)
        return self._kronecker(design) if self._kronecker else jacobi(design, diagonal)

    @cached_property
    def _dense_penalty(self) -> NDArray:
        return self.penalty.toarray() if sparse.issparse(self.penalty) else self.penalty

    def _penalised(self, normal: NDArray) -> NDArray:
        size = self.penalty.shape[0]
        for first in range(0, len(normal), size):
            normal[first : first + size, first : first + size] += self._dense_penalty
        return normal


def _operator(product: Callable[[NDArray], NDArray], size: int) -> LinearOperator:
    return LinearOperator((size, size), product, dtype=float)


def _solve_directly(normal: NDArray, right: NDArray) -> NDArray:
    """By Cholesky, or the shortest solution where the matrix is singular."""
    diagonal = normal.diagonal()
    root, solution, failed = linalg.lapack.dposv(normal, right)
    if not failed and (root.diagonal() ** 2 > 1e-11 * diagonal).all():
        return solution
    unit = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    return np.linalg.lstsq(normal / np.outer(unit, unit), right / unit, rcond=1e-13)[0] / unit
