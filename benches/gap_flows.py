"""Writes the analytic flows of docs/gap-filling.md as .npy planes: gap_flows.py DIR."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np


def taylor_green(count: int, seed: int) -> Any:
    """64² slices of 3-D Taylor-Green flows with random amplitudes and phases, and k = 1 or 2."""
    rng = np.random.default_rng(seed)
    x2, x1 = np.meshgrid(*2 * [np.arange(64) * 2 * np.pi / 64], indexing="ij")
    planes = []
    for _ in range(count):
        k, phases = rng.integers(1, 3), rng.uniform(0, 2 * np.pi, 3)
        angles = np.stack([k * x1 + phases[0], k * x2 + phases[1], 0 * x1 + phases[2]], axis=-1)
        sines = np.sin(angles)
        # Amplitudes that sum to zero make the flow solenoidal.
        amplitudes = rng.uniform(-1, 1, 3)
        amplitudes -= amplitudes.mean()
        planes.append(amplitudes * np.cos(angles) * np.roll(sines, 1, -1) * np.roll(sines, 2, -1))
    return np.array(planes, dtype=np.float32)


def vortex_street() -> Any:
    """(v₁, v₂) on 512×256 pixels: two staggered rows of Lamb-Oseen vortices in a unit stream."""
    x2, x1 = np.meshgrid(np.arange(256) - 127.5, np.arange(512.0), indexing="ij")
    velocity = np.stack([np.ones_like(x1), np.zeros_like(x1)], axis=-1)
    spacing = 96
    for index in range(1, 16):
        # Kármán's rows are 0.281 of the spacing apart. The cores spread downstream.
        sign, core = (-1) ** index, 12 * np.sqrt(1 + index / 6)
        along, across = x1 - index * spacing / 2, x2 - sign * 0.281 * spacing / 2
        square = along**2 + across**2 + 1e-9
        swirl = -sign * 14 * -np.expm1(-square / core**2) / square
        velocity += swirl[..., None] * np.stack([-across, along], axis=-1)
    return velocity.astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "taylor-green-train.npy", taylor_green(2048, seed=1))
    np.save(folder / "taylor-green-test.npy", taylor_green(256, seed=2))
    np.save(folder / "street.npy", vortex_street())


if __name__ == "__main__":
    main()
