"""Times a training step of ce1 and unet in PyTorch, at the CPU defaults of `proudman train`.

The layers and the optimizer are those of src/inpaint/net. The batch is fixed, so drawing planes and
kriging them cost nothing here. ce1 has no discriminator, as with `--adversarial 0`.
"""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Net = Callable[[Any], Any]
STEPS = 30


def conv(layers: list[Any], inputs: int, outputs: int, side: int, stride: int = 1) -> Any:
    margin = (side - stride + 1) // 2
    mode = "circular" if margin else "zeros"
    layers.append(nn.Conv2d(inputs, outputs, side, stride, margin, padding_mode=mode))
    return layers[-1]


def ce1(layers: list[Any], w: int = 32) -> Net:
    down = [conv(layers, a, b, 4, 2) for a, b in [(4, w), (w, 2 * w), (2 * w, 4 * w), (4 * w,) * 2]]
    widths = [(4 * w,) * 2, (4 * w, 2 * w), (2 * w, w), (w, 3)]
    up = [nn.ConvTranspose2d(a, b, 4, 2, 2) for a, b in widths]
    layers += up

    def apply(x: Any) -> Any:
        for layer in down:
            x = functional.leaky_relu(layer(x), 0.2)
        x = functional.dropout(x, 0.2)
        for layer in up[:-1]:
            x = functional.leaky_relu(layer(x), 0.2)
        return up[-1](x)[..., 1:-1, 1:-1]

    return apply


def unet(layers: list[Any], w: int = 24) -> Net:
    def block(width: int) -> Net:
        first, second = conv(layers, width, width, 3), conv(layers, width, width, 3)
        return lambda x: x + second(functional.silu(first(x)))

    def level(depth: int) -> Net:
        if depth == 4:
            return block(4 * w)
        here, below = depth * w, (depth + 1) * w
        before, down = block(here), conv(layers, here, below, 2, 2)
        deeper, up, after = level(depth + 1), conv(layers, below, 4 * here, 1), block(here)

        def apply(x: Any) -> Any:
            x = before(x)
            return after(x + functional.pixel_shuffle(up(deeper(down(x))), 2))

        return apply

    first, middle, last = conv(layers, 10, w, 4, 2), level(1), conv(layers, w, 12, 3)
    return lambda x: functional.pixel_shuffle(last(middle(first(x))), 2)


def orthogonalized(x: Any) -> Any:
    if x.shape[0] > x.shape[1]:
        return orthogonalized(x.T).T
    x = x / x.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def seconds_per_step(build: Callable[[list[Any]], Net], batch: int, channels: int) -> float:
    layers: list[Any] = []
    net = build(layers)
    module = nn.ModuleList(layers).to(memory_format=torch.channels_last)
    x = torch.randn(batch, channels, 64, 64).contiguous(memory_format=torch.channels_last)
    target = torch.randn_like(net(x))
    # torch.optim.Muon takes only matrices, and works in bfloat16, which is slow on most CPUs.
    momenta = {layer.weight: torch.zeros_like(layer.weight) for layer in layers[:-1]}
    adam = torch.optim.Adam([weight for weight in module.parameters() if weight not in momenta])
    times = []
    for _ in range(STEPS + 3):
        times.append(time.perf_counter())
        module.zero_grad()
        functional.mse_loss(net(x), target).backward()
        adam.step()
        with torch.no_grad():
            for weight, mean in momenta.items():
                ahead = weight.grad.lerp(mean.lerp_(weight.grad, 0.1), 0.9).flatten(1)
                weight.mul_(0.9995).sub_(orthogonalized(ahead).view(weight.shape), alpha=0.01)
    return (time.perf_counter() - times[3]) / STEPS


if __name__ == "__main__":
    print(f"ce1  {1000 * seconds_per_step(ce1, 32, 4):.0f} ms a step")
    print(f"unet {1000 * seconds_per_step(unet, 16, 10):.0f} ms a step")
