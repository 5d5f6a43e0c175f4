"""Nonlinear least squares."""

from collections.abc import Callable

import numpy as np


def least_squares(
    residuals: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], starts: np.ndarray, steps: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Levenberg-Marquardt from many starts at once. Returns the solutions and their misfits, best first.

    `residuals` maps (starts, parameters) to residuals (starts, moments) and their
    Jacobian (starts, parameters, moments).
    """
    at, damping, active = starts.copy(), np.full(len(starts), 0.1), np.arange(len(starts))
    residual, jacobian = residuals(at)
    misfit = np.sum(residual**2, axis=1)
    for _ in range(steps):
        normal = jacobian[active] @ jacobian[active].mT
        typical = np.trace(normal, axis1=1, axis2=2) / normal.shape[1] + 1e-12
        normal += (damping[active] * typical)[:, None, None] * np.eye(normal.shape[1])
        trial = at[active] - np.linalg.solve(normal, jacobian[active] @ residual[active, :, None])[..., 0]
        new_residual, new_jacobian = residuals(trial)
        gain = misfit[active] - np.sum(new_residual**2, axis=1)
        better = gain > 0
        moved = active[better]
        at[moved], residual[moved], jacobian[moved] = (
            trial[better],
            new_residual[better],
            new_jacobian[better],
        )
        misfit[moved] -= gain[better]
        done = np.where(better, (gain < 1e-4 * misfit[active] + 1e-3) & (damping[active] < 1e-3), damping[active] > 1e4)
        damping[active] = np.where(better, np.maximum(damping[active] / 5, 1e-10), damping[active] * 4)
        if not len(active := active[~done]):
            break
    order = np.argsort(misfit)
    return at[order], misfit[order]
