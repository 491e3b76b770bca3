"""Mends textures for GLSL. wgpu makes a 1D one as a 2D one of one row, but declares it 1D."""

from ....errors import UnsupportedError
from ..tree import nodes_in
from ..types import TextureType, concrete
from .rewriter import Rewriter


def mend_textures(rewriter: Rewriter) -> None:
    module, editor = rewriter.module, rewriter.editor
    for node in nodes_in(rewriter.interface.usage.reached):
        if node.kind == "name" and node.text in ("texture_1d", "texture_storage_1d"):
            editor.replace(node.word, node.text.replace("1d", "2d"))
    for call in rewriter.nodes:
        if call.kind != "call" or module.declaration_of(call) or len(call.children) < 2:
            continue
        texture = call.children[1].type
        if not isinstance(texture, TextureType):
            continue
        if call.text == "textureNumLayers" and texture.format is not None:
            raise UnsupportedError(
                f"{module.source.where(call.at)}: on OpenGL, wgpu cannot count the layers of a "
                "storage texture; pass the number in a uniform"
            )
        has_level = texture.format is None and len(call.operands) > 1
        if has_level and call.text in ("textureDimensions", "textureLoad"):
            editor.wrap(call.children[-1], "i32(", ")")  # GLSL takes no unsigned level.
        if texture.dimension != "1d":
            continue
        if call.text == "textureDimensions":
            editor.wrap(call, after=".x")
        elif call.text.startswith("textureSample"):
            editor.wrap(call.children[3], "vec2<f32>(", ", 0.5)")
        elif call.text in ("textureLoad", "textureStore"):
            position = call.children[2]
            editor.wrap(position, f"vec2<{concrete(position.type) or 'i32'}>(", ", 0)")
