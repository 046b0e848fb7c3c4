"""A DQN's network passes in PyTorch. It is spared the physics, the drawing and the replay."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional
from vit_torch import HEAD_DIM, HEADS, PATCH, WIDTH, Block, Dense, Norm

_ROWS, _COLUMNS, _ENVIRONMENTS = 2, 3, 16
_DISCOUNT, _TARGET_RATE = 0.98, 0.02


class _Values(nn.Module):
    """A ViT of one block, in which only the class token asks."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.block = Dense(3 * PATCH**2, WIDTH), Block()
        self.positions = nn.Parameter(0.2 * torch.randn(WIDTH, _ROWS * _COLUMNS + 1, 1))
        self.final_norm, self.readout = Norm(WIDTH), Dense(WIDTH, 2)

    def forward(self, images: Tensor) -> Tensor:
        patches = images.view(-1, 3, _ROWS, PATCH, _COLUMNS, PATCH).permute(2, 4, 0, 3, 5, 1)
        tokens = self.embedding(patches.reshape(-1, 3 * PATCH**2).T).view(WIDTH, -1, len(images))
        x = self.block.attention_norm(functional.pad(tokens, (0, 0, 1, 0)) + self.positions)
        query, key, value = self.block.qkv.view(3, HEADS, HEAD_DIM, WIDTH)
        direction = key.mT @ (query @ x[:, 0]) * HEAD_DIM**-0.5
        attention = (direction[:, :, None] * x).sum(1).softmax(1)
        token = self.block.output((value @ (attention[:, None] * x).sum(2)).flatten(0, 1))
        return self.readout(self.final_norm(self.block.add_mlp(token))).T


class DQN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.online = _Values()
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.register_buffer("greedy", torch.zeros(_ENVIRONMENTS, dtype=torch.long))

    def forward(self, images: Tensor, actions: Tensor) -> Tensor:
        with torch.no_grad():
            weights = (list(network.parameters()) for network in (self.target, self.online))
            torch._foreach_lerp_(*weights, _TARGET_RATE)
            self.greedy.copy_(self.online(images[:_ENVIRONMENTS]).argmax(1))
            targets = _DISCOUNT * self.target(images).max(1).values.clamp(-1, 0)
        return functional.mse_loss(self.online(images).gather(1, actions[:, None])[:, 0], targets)
