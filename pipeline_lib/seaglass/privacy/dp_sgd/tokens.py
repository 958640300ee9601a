"""Token ids that an embedding does not have."""

from torch import Tensor, nn

Embedding = nn.Embedding | nn.EmbeddingBag


def clamp_tokens(module: nn.Module) -> nn.Module:
    """Make `module` take such an id for the nearest one that it has.

    An error would tell of the record, and on a GPU it could not even be caught.
    """
    for layer in module.modules():
        if isinstance(layer, Embedding) and type(layer).forward in _LOOKUPS:
            layer.register_forward_pre_hook(_clamped)
    return module


_LOOKUPS = (nn.Embedding.forward, nn.EmbeddingBag.forward)  # a subclass may take other inputs


def _clamped(layer: Embedding, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(ids.clamp(0, layer.num_embeddings - 1) for ids in inputs[:1]) + inputs[1:]
