"""The stochastic predator-prey model of Bruinsma et al. (2023)."""

import math

import numpy as np

START, END, STEPS = -10.0, 100.0, 5000
#: Those of the steps' results that tasks can observe, in years.
TIMES = np.linspace(START, END, STEPS + 1)[math.ceil(STEPS * START / (START - END)) :]


def simulate(count: int, rng: np.random.Generator) -> np.ndarray:
    """[len(TIMES), count, 2]: the prey X and the predators Y, each path with parameters of its own.

    dX = X (a - b Y) dt + s X^(1/6) dW₁ and dY = Y (g X - d) dt - s Y^(1/6) dW₂, by Euler steps that reflect at zero.
    """
    a, b, g, d, s, size = (
        rng.uniform(low, high, count).astype(np.float32)
        for low, high in ((0.2, 0.8), (0.04, 0.08), (0.04, 0.08), (0.8, 1.2), (0.5, 10), (1, 5))
    )
    dt = (END - START) / STEPS
    growth, coupling, spread = dt * np.stack([a, -d]), dt * np.stack([-b, g]), math.sqrt(dt) * s
    state = rng.uniform(5, 100, (2, count)).astype(np.float32)
    paths = np.empty((STEPS, 2, count), dtype=np.float32)
    for step in range(STEPS):
        noise = spread * state ** (1 / 6) * rng.standard_normal(state.shape, dtype=np.float32)
        paths[step] = state = np.abs(state + state * (growth + coupling * state[::-1]) + noise)
    paths *= size
    return paths[-len(TIMES) :].transpose(0, 2, 1)
