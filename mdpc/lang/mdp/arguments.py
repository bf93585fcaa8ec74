"""The arguments of a call, in the order of the function's parameters."""

from mdpc.base.diagnostics import listing
from mdpc.lang.mdp.scope import Scope
from mdpc.lang.parsing import Node

_PARAMETERS = {
    "bernoulli": ["p"],
    "binomial": ["n", "p"],
    "poisson": ["rate", "max"],
    "geometric": ["p", "max"],
    "normal": ["mean", "sd"],
    "uniform_real": ["a", "b"],
}


def arguments_of(call: Node) -> list[Node]:
    return call.children[1].children if call.children[1] else []


def parameters_of(function: Node) -> list[str]:
    names = function.children[1]
    return [name.text for name in names.children] if names else []


def positional_arguments(call: Node, scope: Scope) -> list[Node]:
    """Those of a distribution or of the spec's own function may be named, as in Python."""
    name, arguments, declared = call.children[0].text, arguments_of(call), scope.declared
    is_own = declared.is_function(name)
    parameters = parameters_of(declared.nodes[name]) if is_own else _PARAMETERS.get(name, [])
    if scope.naming == "action":
        parameters = []
    elif not is_own and "max" in parameters and len(arguments) == 1:
        needed = f"write `{name}(…, max=m)`; the whole tail then falls on m"
        scope.fail(f"`{name}` needs a largest value", call.span, needed)
    count = next((n for n, x in enumerate(arguments) if x.kind == "keyword"), len(arguments))
    left, named = parameters[count:], {}
    for argument in arguments[count:]:
        if argument.kind != "keyword":
            scope.fail("an argument without a name cannot follow a named one", argument.span)
        word = argument.children[0].text
        if word not in left or word in named:
            advice = (
                f"its parameters are {listing(parameters)}"
                if parameters
                else "give the value alone"
            )
            message = f"`{name}` takes no argument named `{word}` here"
            scope.fail(message, argument.span, advice, "to compare, type `==`")
        named[word] = argument.children[1]
    return [*arguments[:count], *(named[word] for word in left if word in named)]
