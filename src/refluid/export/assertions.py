"""Assertions in ONNX, which has no way to raise an error other than to misuse an operator."""

from collections.abc import Sequence

from refluid.ir import BlockBuilder, Program, Variable, VarType, building, emit, lookup
from refluid.ir.dataflow import walk

_FAILED = "assertion_failed"


def with_checked_outputs(program: Program, fetches: Sequence[str]) -> Program:
    """A copy without `assert`, in which the first output is read out of bounds if one has failed."""
    if not any(op.type == "assert" for op in walk(program.global_block().ops)):
        return program
    program = program.copy(lambda op: True)
    main = program.global_block()
    failed = Variable(main, name=_FAILED)
    for block in program.blocks:
        ops, block.ops = block.ops, []
        with building(BlockBuilder(block)):
            if block is main:
                emit(lookup("fill_constant"), shape=[1], dtype=VarType.INT64, value=0, into=failed)
            for op in ops:
                if op.type != "assert":
                    block.ops.append(op)
                    continue
                fails = emit(
                    lookup("logical_not"), block.resolve(op.input("Cond")[0]), name=_FAILED
                )
                fails = emit(lookup("reshape2"), fails, shape=[1], name=_FAILED)
                count = emit(lookup("cast"), fails, out_dtype=VarType.INT64, name=_FAILED)
                emit(lookup("elementwise_add"), failed, count, into=failed)
    output = main.var(fetches[0])
    with building(BlockBuilder(main)):
        stacked = emit(lookup("unsqueeze2"), output, axes=[0], name=_FAILED)
        picked = emit(lookup("gather"), stacked, failed, name=_FAILED)
        values = emit(lookup("squeeze2"), picked, axes=[0], name=_FAILED)
        if output.lod_level:
            values = emit(lookup("lod_reset"), values, output, name=_FAILED)
        emit(lookup("assign"), values, into=output)
    return program
