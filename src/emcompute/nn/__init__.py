"""Neural-network layers and losses. A model is a plain function of these."""

from .._names import publish as _publish
from .activations import (
    gelu,
    gelu_backward,
    leaky_relu,
    leaky_relu_backward,
    relu,
    relu_backward,
    sigmoid,
    sigmoid_backward,
    silu,
    silu_backward,
    tanh,
    tanh_backward,
)
from .attention import scaled_dot_product_attention
from .convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d
from .dense_layers import dense, dense_backward, linear
from .embeddings import embedding, rope
from .losses import binary_cross_entropy_with_logits, cross_entropy, dropout, mse_loss
from .normalization import batch_norm, group_norm, layer_norm, log_softmax, rms_norm, softmax
from .pooling import avg_pool2d, max_pool2d
from .quantization import QuantizedWeight, quantize
from .resizing import adaptive_avg_pool2d, grid_sample, interpolate

__all__ = [
    "QuantizedWeight",
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "dense",
    "dense_backward",
    "dropout",
    "embedding",
    "gelu",
    "gelu_backward",
    "grid_sample",
    "group_norm",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "leaky_relu_backward",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "quantize",
    "relu",
    "relu_backward",
    "rms_norm",
    "rope",
    "scaled_dot_product_attention",
    "sigmoid",
    "sigmoid_backward",
    "silu",
    "silu_backward",
    "softmax",
    "tanh",
    "tanh_backward",
]
_publish(globals(), __name__)
