"""What differs between two generated modules, apart from layout and what `rejoinder build` adds."""

import ast
import difflib
from collections.abc import Iterator


def describe_changes(old: str, new: str) -> list[str]:
    try:
        before = dict(_declarations(old))
    except (SyntaxError, ValueError):
        return ["the file is not valid Python"]
    after = dict(_declarations(new))
    lines = [f"removed {label}" for label in before if label not in after]
    for label, (meaning, text) in after.items():
        if label not in before:
            lines.append(f"added {label}")
        elif before[label][0] != meaning:
            difference = list(difflib.unified_diff(before[label][1], text, lineterm="", n=2))[3:]
            lines += [f"changed {label}", *(f"  {'...' if line[0] == '@' else line}" for line in difference)]
    if not lines and list(before) != list(after):
        lines.append("changed the order of the tools")
    return lines


def _declarations(source: str) -> Iterator[tuple[str, tuple[str, list[str]]]]:
    lines = source.split("\n")

    def written(node: ast.stmt) -> tuple[str, list[str]]:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        return ast.dump(node), lines[first - 1 : node.end_lineno]

    for node in ast.parse(source).body:
        match node:
            case ast.Assign([ast.Name(name)]):
                yield f"type {name}", written(node)
            case ast.ClassDef(name, [ast.Name("ImportedModel")]):
                yield f"model {name}", written(node)
            case ast.ClassDef(name, [*_, base]):  # `rejoinder build` puts its own base first.
                head = f"class {name}({ast.unparse(base)})"
                yield f"class {name}", (head, [head])
                for method in node.body:
                    if isinstance(method, ast.AsyncFunctionDef):
                        yield f"tool {method.name}", written(method)
                    elif isinstance(method, ast.Assign):
                        yield "the routes that are not imported", written(method)
