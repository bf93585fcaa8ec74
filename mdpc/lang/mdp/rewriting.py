"""A spec's text with its settings written in, so that it means the same without them."""

from mdpc.lang.mdp.lower import Spec
from mdpc.lang.mdp.settings import setting_node
from mdpc.lang.mdp.types import NUMBER, Type


def with_settings(spec: Spec) -> str:
    text, (values, discount, horizon) = spec.tree.span.source.text, spec.settings
    overrides = {"discount": discount, "horizon": horizon}
    added = {kind: f"{kind} {_spelt(x, NUMBER)}" for kind, x in overrides.items() if x is not None}
    is_overridden, pieces, copied = bool(added), [], 0
    for node in spec.tree.children:
        if node.kind in ("const", "param") and (name := node.children[0].text) in values:
            kind = spec.names.declared.values[name]().type
            before = (
                node.children[1] if node.kind == "param" and node.children[1] else node.children[0]
            )
            head = text[node.span.start : before.span.end]
            replacement = f"{head} = {_spelt(values[name], kind)}"
        elif node.kind in added or (node.kind == "average_reward" and is_overridden):
            replacement = added.pop(node.kind, "")
        else:
            continue
        pieces += [text[copied : node.span.start], replacement]
        copied = node.span.end
    return (
        "".join([*pieces, text[copied:]]).rstrip("\n")
        + "\n"
        + "".join(f"{x}\n" for x in added.values())
    )


def _spelt(value: object, kind: Type) -> str:
    return setting_node("--set", value, kind).span.source.text.strip()
