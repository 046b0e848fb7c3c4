"""The convolutional cases in PyTorch, where pooling also comes before the ReLU."""

import torch
from cases import HEAD_FEATURES, PRUNING_FACTOR
from torch import nn


class CrossEntropy(nn.Module):
    def __init__(self, network: nn.Module):
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(self.network(images), labels)

    def correct(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return (self.network(images).argmax(1) == labels).sum()


def _cnn(max_pool: bool) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers.append(nn.Conv2d(inputs, outputs, 3, stride=1 if max_pool else 2, padding=1))
        layers += [nn.MaxPool2d(2)] * max_pool + [nn.ReLU(inplace=True)]
    side = 3 if max_pool else 4
    return CrossEntropy(nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * side * side, 2)))


def cnn() -> nn.Module:
    return _cnn(max_pool=False)


def cnn_max_pool() -> nn.Module:
    return _cnn(max_pool=True)


class Heads(nn.Module):
    """The CNN under k fixed heads. It is spared their votes, groups and breeding."""

    def __init__(self, k: int):
        super().__init__()
        self.trunk = cnn().network
        self.trunk[-1] = nn.Linear(self.trunk[-1].in_features, HEAD_FEATURES, bias=False)
        self.register_buffer("heads", torch.randn(HEAD_FEATURES, k))

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        logits = self.trunk(images) @ self.heads
        targets = labels[:, None].float().expand_as(logits)
        return nn.functional.binary_cross_entropy_with_logits(logits, targets)

    def correct(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return ((self.trunk(images) @ self.heads > 0) == labels[:, None]).sum(0)


class Pruned(CrossEntropy):
    """The CNN under a mask. Training it again from the same seed rewinds it."""

    def __init__(self) -> None:
        super().__init__(cnn().network)
        self._kernels = [p for name, p in self.named_parameters() if name.endswith("weight")]
        self._masks = [torch.ones_like(kernel) for kernel in self._kernels]

    @torch.no_grad()
    def start_level(self, level: int) -> None:
        scores = torch.cat([(k.abs() * m).flatten() for k, m in self._pairs()])
        removed = len(scores) - round(len(scores) * (1 - PRUNING_FACTOR) ** level)
        threshold = scores.kthvalue(removed).values if removed else -1
        for kernel, mask in self._pairs():
            mask.copy_(kernel.abs() * mask > threshold)

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            torch._foreach_mul_(self._kernels, self._masks)
        return super().forward(images, labels)

    def _pairs(self) -> zip:
        return zip(self._kernels, self._masks, strict=True)


class LiveTaps(nn.Conv2d):
    """Like sbias, skips the taps that see only padding, as they do on ResNet's smallest maps."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        side = x.shape[-1]
        if self.kernel_size[0] == 3 and side <= self.stride[0]:
            return nn.functional.conv2d(x, self.weight[:, :, 1 : 1 + side, 1 : 1 + side])
        return super().forward(x)


def _conv_norm(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = LiveTaps(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        stride = outputs // inputs
        self.first = _conv_norm(inputs, outputs, 3, stride)
        self.second = _conv_norm(outputs, outputs, 3, 1)
        self.shortcut = _conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


def resnet18() -> nn.Module:
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    stem = [_conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 2)]
    return CrossEntropy(nn.Sequential(*stem, *map(_Block, widths, widths[1:]), *head))
