"""The ViT with the diversity loss in PyTorch, with every shortcut that sbias takes.

The last block has one query and no keys or values, and one backward pass serves all heads.
Activations are (features, tokens, batch), as in sbias: compiled, that is faster than the usual
layout with `scaled_dot_product_attention`, and uncompiled it is about as fast.
"""

import torch
from cases import DIVERSITY_WEIGHT
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, HEAD_DIM, PATCH, GRID = 32, 4, 8, 8, 4


class Dense(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias[:, None], self.weight, x.flatten(1)).unflatten(1, x.shape[1:])


class Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        flat = x.flatten(1)
        flat = flat - flat.mean(0)
        flat = flat * torch.rsqrt((flat * flat).mean(0) + self.eps)
        return (flat * self.weight[:, None] + self.bias[:, None]).view(x.shape)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = Norm(WIDTH), Norm(WIDTH)
        self.qkv = nn.Parameter(torch.empty(3 * HEADS * HEAD_DIM, WIDTH))
        self.output = Dense(WIDTH, WIDTH)
        self.mlp_in, self.mlp_out = Dense(WIDTH, 2 * WIDTH), Dense(2 * WIDTH, WIDTH)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.qkv, std=WIDTH**-0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.qkv @ self.attention_norm(tokens).flatten(1)
        query, key, value = projected.view(3, HEADS, HEAD_DIM, *tokens.shape[1:])
        attention = ((query[:, :, :, None] * key[:, :, None]).sum(1) * HEAD_DIM**-0.5).softmax(2)
        heads = (attention[:, None] * value[:, :, None]).sum(3)
        return self.add_mlp(tokens + self.output(heads.flatten(0, 1)))

    def add_mlp(self, x: Tensor) -> Tensor:
        return x + self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x)), approximate="tanh"))


class DiverseViT(nn.Module):
    """Its forward pass is the training loss."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = Dense(3 * PATCH**2, WIDTH)
        self.positions = nn.Parameter(torch.empty(WIDTH, GRID**2 + 1, 1))
        self.block_0, self.block_1 = Block(), Block()
        self.final_norm, self.readout = Norm(WIDTH), Dense(WIDTH, 2)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.positions, std=0.2)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        patches = images.view(-1, 3, GRID, PATCH, GRID, PATCH).permute(2, 4, 0, 3, 5, 1)
        tokens = self.embedding(patches.reshape(-1, 3 * PATCH**2).T).view(WIDTH, GRID**2, -1)
        tokens = self.block_0(functional.pad(tokens, (0, 0, 1, 0)) + self.positions)
        logits, gradients = self._last_block(tokens)
        products = (gradients[:, None] * gradients).sum(2)
        inverse = 1 / ((gradients * gradients).sum(1) + 1e-16)
        similarity = (products**2 * inverse[:, None] * inverse).mean((2, 3))
        penalty = (similarity * (1 - torch.eye(HEADS, device=labels.device))).sum()
        return functional.cross_entropy(logits, labels) + DIVERSITY_WEIGHT * penalty

    def _last_block(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the top logit's gradient (heads, width, tokens, batch) per head."""
        block = self.block_1
        x = block.attention_norm(tokens)
        query, key, value = block.qkv.view(3, HEADS, HEAD_DIM, WIDTH)
        query = query * HEAD_DIM**-0.5

        def top(average: Tensor) -> tuple[Tensor, Tensor]:
            token = block.add_mlp(block.output((value @ average).flatten(0, 1)))
            logits = self.readout(self.final_norm(token)).T
            return logits.max(1).values.sum(), logits

        direction = key.mT @ (query @ x[:, 0])
        attention = (direction[:, :, None] * x).sum(1).softmax(1)
        by_average, logits = torch.func.grad(top, has_aux=True)((attention[:, None] * x).sum(2))
        by_attention = (by_average[:, :, None] * x).sum(1)
        by_scores = attention * (by_attention - (attention * by_attention).sum(1, keepdim=True))
        by_class = query.mT @ (key @ (by_scores[:, None] * x).sum(2))
        return logits, (
            by_scores[:, None] * direction[:, :, None]
            + attention[:, None] * by_average[:, :, None]
            + functional.pad(by_class[:, :, None], (0, 0, 0, GRID**2))
        )
