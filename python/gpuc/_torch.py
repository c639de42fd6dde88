"""Functions as operators of PyTorch, which is imported only when one is made."""

import keyword
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from gpuc._errors import LaunchError
from gpuc._function import Function
from gpuc._kernel import Kernel


class _Parameter(NamedTuple):
    name: str
    # As a schema spells them. The default is empty if there is none.
    type: str
    default: str = ""
    # Tells whether a tensor has strides that the function takes.
    takes: Callable[[Any], bool] | None = None


def torch_op(
    name: str,
    function: Function | Kernel,
    *,
    outputs: Mapping[str, Callable[..., Any]] | None = None,
    mutates: Collection[str] | None = None,
    constants: Mapping[str, object] | None = None,
    emulate: bool = False,
) -> Any:
    """Registers a function with `torch.library`, so that `torch.compile` can trace through it.

    Args:
        name: Such as "mylib::matmul".
        function: A `Function` or a `Kernel`. The operator takes its arguments but the `outputs`.
        outputs: For each array that the operator returns, a function of the operator's arguments
            that allocates it. It must use only their shapes, types and devices.
        mutates: The other arrays that are written. For a `Function` the default is to find them.
        constants: A kernel's compile-time parameters.
        emulate: Whether tensors on the CPU are taken too, and go through the emulator.

    Returns:
        What `torch.library.custom_op` does: a callable that has `register_autograd`.
    """
    import torch

    makers, fixed = dict(outputs or {}), dict(constants or {})
    changed = {mutates} if isinstance(mutates, str) else set(mutates or ())
    if isinstance(function, Kernel):
        parameters = _of_kernel(function)
        if not makers and not changed:
            raise TypeError(f"{name}: name the arrays that are written, as outputs or mutates")
    elif not isinstance(function, Function):
        raise TypeError(f"{name}: expected a gpuc.Function or a gpuc.Kernel, not {function!r}")
    elif fixed:
        raise TypeError(f"{name}: only a kernel has compile-time parameters")
    else:
        parameters = _of_function(function)
        if mutates is None:
            changed = set(_written(function)) - makers.keys()

    arrays = {each.name for each in parameters if each.type.startswith("Tensor")}
    for array in (*makers, *changed):
        if array not in arrays:
            raise TypeError(f"{name}: there is no array argument '{array}'")
        if array in makers and array in changed:
            raise TypeError(f"{name}: '{array}' cannot be both an output and mutated")

    def admit(compiled: Function) -> None:
        # torch.compile would silently drop or reorder a write that it was not told of.
        for array in _written(compiled):
            if array not in makers and array not in changed:
                raise LaunchError(f"{name}: '{array}' is written, but is not in outputs or mutates")

    if isinstance(function, Kernel):
        function = function._renew()
        function._admit = admit
    else:
        admit(function)
    inputs = [each for each in parameters if each.name not in makers]
    defaults = function._defaults if isinstance(function, Kernel) else {}

    def allocate(arguments: tuple[Any, ...]) -> dict[str, Any]:
        """The value of every parameter. PyTorch leaves out those that have their defaults."""
        given = (*arguments, *(defaults[each.name] for each in inputs[len(arguments) :]))
        values = {each.name: value for each, value in zip(inputs, given, strict=True)}
        return values | {output: make(*given) for output, make in makers.items()}

    def results(values: dict[str, Any]) -> object:
        tensors = tuple(values[output] for output in makers)
        return tensors if len(tensors) > 1 else next(iter(tensors), None)

    def run(*arguments: Any) -> object:
        values = allocate(arguments)
        for each in inputs:
            if each.takes and each.name not in changed and not each.takes(values[each.name]):
                values[each.name] = values[each.name].clone(memory_format=torch.contiguous_format)
        ordered = [values[each.name] for each in parameters]
        on_cpu = emulate and any(getattr(value, "is_cpu", False) for value in ordered)
        call: Callable[..., object] = function.emulate if on_cpu else function
        call(*ordered, **fixed)
        return results(values)

    schema, mutated = _schema(inputs, changed, len(makers))
    operator = torch.library.custom_op(name, run, mutates_args=mutated, schema=schema)
    operator.register_fake(lambda *arguments: results(allocate(arguments)))
    return operator


def _written(function: Function) -> list[str]:
    return [each["name"] for each in function._entry["arguments"] if each.get("written")]


def _of_function(function: Function) -> list[_Parameter]:
    def describe(spec: dict[str, Any]) -> _Parameter:
        if spec["kind"] == "scalar":
            kind = "SymInt" if spec["type"].startswith("i") else "float"
            return _Parameter(spec["name"], "bool" if spec["type"] == "i1" else kind)
        # Autograd hands out gradients with any strides, such as zeros for that of a sum.
        takes = None
        if spec["strides"] == "contiguous":
            takes = _is_contiguous
        elif spec["strides"][-1:] == [1]:
            takes = _has_dense_rows
        return _Parameter(spec["name"], "Tensor", takes=takes)

    return [describe(spec) for spec in function._entry["arguments"]]


def _is_contiguous(tensor: Any) -> bool:
    return bool(tensor.is_contiguous())


def _has_dense_rows(tensor: Any) -> bool:
    return bool(tensor.dim() == 0 or tensor.stride(-1) == 1)


def _of_kernel(kernel: Kernel) -> list[_Parameter]:
    """A parameter is a tensor unless its annotation or its default is that of a number."""
    kinds = {"bool": "bool", "int": "SymInt", "uint": "SymInt", "float": "float"}
    annotations, parameters = kernel.__wrapped__.__annotations__, []
    for name in kernel._program.arguments:
        default = kernel._defaults.get(name, ...)
        kind = getattr(kernel._program._annotation(name), "kind", type(default).__name__)
        hint = str(annotations.get(name, ""))
        is_optional = default is None or "None" in hint or "Optional[" in hint
        spelled = kinds.get(kind, "Tensor") + "?" * is_optional
        parameters.append(_Parameter(name, spelled, "" if default is ... else repr(default)))
    return parameters


def _schema(
    inputs: list[_Parameter], changed: Collection[str], results: int
) -> tuple[str, list[str]]:
    """The schema, and its names for the arguments that are mutated."""
    declarations, mutated = [], []
    for position, each in enumerate(inputs):
        is_plain = each.name.isidentifier() and each.name.isascii()
        name = each.name if is_plain and not keyword.iskeyword(each.name) else f"arg{position}"
        kind = each.type
        if each.name in changed:
            kind = kind.replace("Tensor", f"Tensor(a{position}!)")
            mutated.append(name)
        declarations.append(f"{kind} {name}" + (each.default and f"={each.default}"))
    returned = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
    return f"({', '.join(declarations)}) -> {returned}", mutated
