"""Operators on quantised tensors."""

from typing import Any, Literal

import numpy as np

from ... import nn
from ...core.geometry import ceildiv
from ...core.layout import DType
from ...core.promotion import FLOAT, INT, UINT
from ..values import along, emc, on_axis, widened
from .convolution import AutoPad, convolve
from .table import Tensor, operator


def _spread(values: Any, x: Any, axis: int, block_size: int = 0) -> Any:
    """A scale or a zero point, for all of `x`, for each position on an axis or for each block."""
    if values is None or values.size == 1:
        return 0 if values is None else values.reshape(())
    if not block_size:
        return on_axis(values, axis, x.ndim) if values.ndim == 1 else values
    return along(emc.repeat(values, block_size, axis), axis, slice(x.shape[axis]))


def _centred(x: Any, zero: Any, axis: int, block_size: int = 0) -> Any:
    return x.astype(INT) - _spread(zero if zero is None else zero.astype(INT), x, axis, block_size)


def _rounded(steps: Any, zero: Any, dtype: DType) -> Any:
    return emc.clip(emc.rint(steps) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


# It is not folded, so weights stay small, and are widened by the kernel that reads them.
@operator("DequantizeLinear", keeps=False, folds=False)
def _dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Any:
    steps = _centred(x, zero, axis, block_size).astype(FLOAT)
    return (steps * _spread(scale, x, axis, block_size)).astype(output_dtype or scale.dtype)


@operator("QuantizeLinear", keeps=False)
def _quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: int = 1,
) -> Any:
    dtype = output_dtype or (np.dtype(np.uint8) if zero is None else zero.dtype)
    x, scale = (each.astype(precision or scale.dtype) for each in (x, scale))
    steps = widened(x / _spread(scale, x, axis, block_size))
    return _rounded(steps, _spread(zero, x, axis, block_size), dtype)


@operator("MatMulInteger", keeps=False)
def _matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Any:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


@operator("QLinearMatMul", keeps=False)
def _qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Any:
    factor = widened(_spread(a_scale, a, -2)) * _spread(b_scale, b, -1) / scale
    return _rounded(_matmul_integer(a, b, a_zero, b_zero).astype(FLOAT) * factor, zero, zero.dtype)


@operator("ConvInteger", keeps=False)
def _conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor = None,
    weight_zero: Tensor = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    x, weight = _centred(x, x_zero, 1), _centred(weight, weight_zero, 0)
    return convolve(x, weight, None, auto_pad, dilations, group, None, pads, strides)


@operator("QLinearConv", keeps=False)
def _qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor = None,
    auto_pad: AutoPad = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    x, weight = _centred(x, x_zero, 1), _centred(weight, weight_zero, 0)
    sums = convolve(x, weight, bias, auto_pad, dilations, group, None, pads, strides)
    factor = x_scale * _spread(weight_scale, sums, 1) / scale
    return _rounded(sums.astype(FLOAT) * factor, zero, zero.dtype)


def _unpacked(codes: Any, bits: int) -> Any:
    """The fields of the bytes along the last axis, the lowest first."""
    shifts = emc.arange(0, 8, bits, np.uint8, device=codes.device)
    return ((codes[..., None] >> shifts) & ((1 << bits) - 1)).reshape(*codes.shape[:-1], -1)


@operator("packed weights", keeps=False)
def _packed_weights(
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor = None,
    groups: Tensor = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Any:
    """Those of MatMulNBits, for `linear`. Our kernels take whole blocks of 32 or more."""
    blocks = ceildiv(K, block_size)
    codes, scales = codes.reshape(N, -1), scales.reshape(N, blocks).astype(FLOAT)
    if zeros is None:
        zeros = 1 << bits - 1
    elif zeros.dtype == np.uint8:
        zeros = _unpacked(zeros.reshape(N, -1), bits)[:, :blocks]
    else:
        zeros = zeros.reshape(N, blocks)
    offsets = -scales * zeros
    if bits in (4, 8) and not (block_size % 32 or K % block_size) and groups is None:
        ranges = emc.stack([scales, offsets], axis=-1).reshape(N, -1)
        return nn.QuantizedWeight(codes.view(UINT), ranges, bits)
    groups = emc.arange(K, device=codes.device) // block_size if groups is None else groups[:K]
    return _unpacked(codes, bits)[:, :K] * scales[:, groups] + offsets[:, groups]


@operator("linear")
def _linear(x: Tensor, weight: Any, bias: Tensor = None) -> Any:
    return nn.linear(x, weight, bias)


@operator("com.microsoft.MatMulNBits")
def _matmul_n_bits(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor = None,
    groups: Tensor = None,
    bias: Tensor = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
) -> Any:
    weight = _packed_weights(
        codes, scales, zeros, groups, K=K, N=N, block_size=block_size, bits=bits
    )
    return _linear(x, weight, bias)
