"""A compiler pass that treats computed indices as unsigned.

Numba lets a negative index count from the end, at three instructions for each index. In loops over a handful of
actions that is a quarter of the work. So in a kernel, only a constant index may be negative.
"""

from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.untyped_passes import LiteralUnroll
from numba.extending import intrinsic


def _as_unsigned(context: Any, index: Any) -> Any:
    result = types.uint64 if isinstance(index, types.Integer) else index
    return result(index), lambda context, builder, _, values: context.cast(builder, values[0], index, result)


_unsigned = intrinsic(_as_unsigned)


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(FunctionPass):  # type: ignore[misc]
    _name = "drmg_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = build_definitions(function.blocks)
        for block in function.blocks.values():
            statements = block.body
            block.body = []
            for statement in statements:
                access = statement.value if isinstance(statement, ir.Assign) else statement
                if isinstance(access, ir.SetItem) or (isinstance(access, ir.Expr) and access.op == "getitem"):
                    access.index = _converted(function, block, access.index)
                block.append(statement)
        function._definitions = build_definitions(function.blocks)
        return True


def _converted(function: Any, block: Any, index: Any) -> Any:
    def assigned(value: Any) -> Any:
        block.append(ir.Assign(value, block.scope.redefine("$unsigned", index.loc), index.loc))
        return block.body[-1].target

    source = guard(get_definition, function, index)
    if isinstance(source, ir.Const):
        return index
    if isinstance(source, ir.Expr) and source.op == "build_tuple" and index.is_temp:
        return assigned(ir.Expr.build_tuple([_converted(function, block, item) for item in source.items], index.loc))
    return assigned(ir.Expr.call(assigned(ir.Global("unsigned", _unsigned, index.loc)), [index], (), index.loc))


class ForwardIndexing(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_UnsignedIndices, LiteralUnroll)
        pipeline.finalize()
        return [pipeline]
