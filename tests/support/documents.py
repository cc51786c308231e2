"""Short ways to write documents."""

ANY = {"type": "object"}
YES_NO = {"type": "object", "properties": {"ok": {"type": "boolean", "description": "Is it fine?"}}}


def document(*steps, name="test", schemas=None, input=None, output="Any", path=None):
    """A document whose root is a chain of these steps. It always has `Any`, `Value` and `YesNo`."""
    result = {
        "v": 2,
        "name": name,
        "schemas": {"Any": ANY, "Value": {}, "YesNo": YES_NO, **(schemas or {})},
        "output": {"schemaId": output, **({"path": path} if path else {})},
        "root": chain(*steps),
    }
    return {**result, "input": {"schemaId": input}} if input else result


def node(kind, label, /, **fields):
    """`as_` stands for `as`."""
    return {"node": kind, "label": label, **{k.removesuffix("_"): v for k, v in fields.items()}}


def chain(*steps):
    return {"node": "chain", "steps": list(steps)}


def code(label, source, **fields):
    return node("code", label, code=source, **fields)


def agent(label, **fields):
    return node("agent", label, **{"instructions": "Do it.", "out": "Any", "as_": label, **fields})


def report(label="report", **fields):
    return node("report", label, **{"instructions": "Write it up.", **fields})


def call(label, tool=None, **fields):
    defaults = {
        "via": "tool",
        "tool": tool or label,
        "out": "Value",
        "as_": label,
        "deadline_s": 30,
    }
    return node("call", label, **{**defaults, **fields})


def each(label, items, body, **fields):
    return node("map", label, **{"itemsPath": items, "body": body, "as_": label, **fields})


def parallel(label, *branches):
    return node("parallel", label, branches=list(branches))


def child(label, *steps, input=None, path=None, **fields):
    inner = document(*steps, name=f"{label}-child", input="Any", output="Value", path=path)
    defaults = {"workflow": inner, "input": input or {}, "out": "Value", "as_": label}
    return node("workflow", label, **{**defaults, **fields})


def gate(label, when, **fields):
    defaults = {"when": when, "kind": "review", "stage": label, "summary": "Look at this."}
    return node("escalate", label, **{**defaults, **fields})


def is_true(path):
    return {"predicate": "field_true", "path": path}
