"""The classic post-norm transformer layer, split so that keys and values can be kept."""

from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.errors import require_positive
from np_lightning.nn.attention import Memory, attend, check_heads, head_memory
from np_lightning.nn.repeated import RepeatedBlock, hot


class EncoderLayer(RepeatedBlock):
    """x = LN(x + Attention(x, source));  x = LN(x + Linear(ReLU(Linear(x))))"""

    def __init__(self, width: int, num_heads: int, feedforward: int) -> None:
        super().__init__()
        check_heads(width, num_heads)
        require_positive(feedforward=feedforward)
        self.num_heads = num_heads
        self.query, self.key_value, self.output = (nn.Linear(width, size) for size in (width, 2 * width, width))
        self.expand, self.contract = nn.Linear(width, feedforward), nn.Linear(feedforward, width)
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(width), nn.LayerNorm(width)

        # As nn.MultiheadAttention: Xavier over the stacked [3 D, D] projection, and zero biases.
        bound = (6 / (4 * width)) ** 0.5
        for projection in (self.query, self.key_value):
            nn.init.uniform_(projection.weight, -bound, bound)
        for projection in (self.query, self.key_value, self.output):
            nn.init.zeros_(projection.bias)

    def remember(self, source: Tensor, mask: Tensor | None) -> Memory:
        keys, values = self.key_value(source).chunk(2, dim=-1)
        return head_memory(keys, values, mask, self.num_heads)

    @hot
    def self_attend(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Memory]:
        memory = self.remember(x, mask)
        return self(x, memory), memory

    @hot
    def read(self, x: Tensor, memory: Memory) -> Tensor:
        return self(x, memory)

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        x = self.attention_norm(x + self.output(attend(self.query(x), memory)))
        return self.feedforward_norm(x + self.contract(F.relu(self.expand(x))))
