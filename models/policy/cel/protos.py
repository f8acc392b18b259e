"""Converts between the syntax tree and the `cel.expr.CheckedExpr` message, in which the library gives and takes it.

The library has no Python classes for that message. checked.binpb is the descriptor set of CEL's published
`cel/expr/checked.proto` and its imports (github.com/google/cel-spec, Apache-2.0). It is loaded into a pool of its own,
so it cannot clash with a copy that the host program has.
"""

from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any

from phigate.models.policy.cel.syntax import ListOf, Literal, Loop, MapOf, Name, Node, Operation, Select

_CHECKED, _ANY = "cel.expr.CheckedExpr", "google.protobuf.Any"
_CONSTANTS = {bool: "bool_value", int: "int64_value", float: "double_value", str: "string_value", bytes: "bytes_value"}


@cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, message_factory

    descriptors = descriptor_pb2.FileDescriptorSet.FromString(files(__package__).joinpath("checked.binpb").read_bytes())
    classes: dict[str, Any] = message_factory.GetMessages(descriptors.file)
    return classes


def read_tree(serialized: bytes) -> Node | None:
    """The tree in the library's `serialize()`. None if it is nested deeper than protobuf reads."""
    from google.protobuf.message import DecodeError

    try:
        checked = _classes()[_CHECKED].FromString(_classes()[_ANY].FromString(serialized).value)
    except DecodeError:
        return None
    references = checked.reference_map

    def read(expr: Any) -> Node:
        kind = expr.WhichOneof("expr_kind")
        part = getattr(expr, kind)
        match kind:
            case "const_expr":
                which = part.WhichOneof("constant_kind")
                return Literal(None if which == "null_value" else getattr(part, which), which == "uint64_value")
            case "ident_expr":
                return Name(part.name)
            case "select_expr":
                return Select(read(part.operand), part.field, part.test_only)
            case "call_expr":
                is_method = part.HasField("target")
                args = (part.target, *part.args) if is_method else part.args
                return Operation(
                    part.function, tuple(map(read, args)), is_method, tuple(references[expr.id].overload_id)
                )
            case "list_expr":
                return ListOf(tuple(map(read, part.elements)), tuple(part.optional_indices))
            case "struct_expr":
                keys = (
                    Literal(entry.field_key) if part.message_name else read(entry.map_key) for entry in part.entries
                )
                optional = tuple(place for place, entry in enumerate(part.entries) if entry.optional_entry)
                return MapOf(tuple(keys), tuple(read(e.value) for e in part.entries), optional, part.message_name)
        body = map(read, (part.accu_init, part.loop_condition, part.loop_step, part.result))
        return Loop(part.iter_var, read(part.iter_range), part.accu_var, *body)

    return read(checked.expr)


def write_tree(root: Node) -> bytes:
    """What the library's `deserialize()` takes."""
    checked, ids = _classes()[_CHECKED](), count(1)

    def write(node: Node, expr: Any) -> None:
        expr.id = next(ids)
        match node:
            case Literal(None):
                expr.const_expr.null_value = 0
            case Literal(value, unsigned):
                setattr(expr.const_expr, "uint64_value" if unsigned else _CONSTANTS[type(value)], value)
            case Name(name):
                expr.ident_expr.name = name
            case Select(operand, field, test_only):
                expr.select_expr.field, expr.select_expr.test_only = field, test_only
                write(operand, expr.select_expr.operand)
            case Operation(function, args, is_method, overloads):
                expr.call_expr.function = function
                if overloads:
                    checked.reference_map[expr.id].overload_id.extend(overloads)
                for place, arg in enumerate(args):
                    write(arg, expr.call_expr.target if is_method and not place else expr.call_expr.args.add())
            case ListOf(items, optional):
                expr.list_expr.SetInParent()
                expr.list_expr.optional_indices.extend(optional)
                for item in items:
                    write(item, expr.list_expr.elements.add())
            case MapOf(keys, values, optional, message):
                expr.struct_expr.message_name = message
                for place, (key, value) in enumerate(zip(keys, values, strict=True)):
                    entry = expr.struct_expr.entries.add(id=next(ids), optional_entry=place in optional)
                    if message and isinstance(key, Literal):
                        entry.field_key = key.value
                    else:
                        write(key, entry.map_key)
                    write(value, entry.value)
            case Loop():
                loop = expr.comprehension_expr
                loop.iter_var, loop.accu_var = node.variable, node.accumulator
                write(node.range, loop.iter_range)
                write(node.start, loop.accu_init)
                write(node.condition, loop.loop_condition)
                write(node.step, loop.loop_step)
                write(node.result, loop.result)

    write(root, checked.expr)
    packed = _classes()[_ANY](type_url=f"type.googleapis.com/{_CHECKED}", value=checked.SerializeToString())
    return bytes(packed.SerializeToString())
