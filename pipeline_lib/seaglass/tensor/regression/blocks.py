"""One mode's penalised least-squares problem, with the other modes fixed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

DIRECT_UNKNOWNS = 200  # up to here a factorisation is cheaper than iterating
FACTORISED_UNKNOWNS = 5_000  # past here the normal matrix is never formed
MOST_ITERATIONS = 2_000

Preconditioner = Callable[[NDArray], NDArray]


class Block:
    """Minimises mean((design · u − y)²) + Σ_r u_rᵀ P u_r over a factor u of shape (rank, size).

    A large block runs conjugate gradients from the factor's last value. When they are slow, a
    Cholesky factor becomes their preconditioner, and serves later sweeps until it is stale.
    """

    def __init__(self, penalty: sparse.csr_array) -> None:
        self.penalty = penalty.toarray() if penalty.shape[0] <= DIRECT_UNKNOWNS else penalty
        self._joins_entries = penalty.count_nonzero() > np.count_nonzero(penalty.diagonal())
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
            return run(start, self._jacobi(design), MOST_ITERATIONS)[0]
        # About half of what a factorisation costs, counted in iterations.
        patience = int(unknowns * (1 + unknowns / (3 * samples)) / 25)
        if self._cholesky:
            solution, unfinished = run(start, self._cholesky, patience // 2)
        else:
            solution, unfinished = run(start, self._jacobi(design), patience)
        if unfinished:
            self._cholesky = _factorise(self._penalised(design.T @ design / samples))
            solution, _ = run(solution, self._cholesky, patience)
        return solution

    def _jacobi(self, design: NDArray) -> Preconditioner:
        diagonal = np.einsum("ni,ni->i", design, design) / len(design)
        diagonal = diagonal + np.resize(self.penalty.diagonal(), len(diagonal))
        diagonal[diagonal == 0] = 1
        return lambda residual: residual / diagonal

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


def _factorise(normal: NDArray) -> Preconditioner:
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
