"""Requests and definitions, in few words. `World.fill` replaces `<root>` and its kin."""

from hashlib import sha256

EVERYTHING = [{"capability": "*"}]  # for a policy's `preapproved`
CREDENTIAL_VARIABLE = "SHOP_TOKEN"


def request(kind, action, *evidence, **fields):
    operation = {"kind": kind, "action": action, **fields}
    return {"goal": "Do the job", "operation": operation, "requiredEvidence": [*evidence]}


def file(action, path, *evidence, **fields):
    return request("file", action, *evidence, path=path, **fields)


def write(path, content="new", *evidence):
    return file("write", path, *evidence, content=content)


def move(path, destination):
    return file("move", path, destination=destination)


def command(name, *args, evidence=None, **fields):
    evidence = [exits(0)] if evidence is None else evidence
    return request("terminal", "run", *evidence, command=name, args=[*args], **fields)


def python(code, *args, **more):
    return command("python3", "-S", "-c", code, *args, **more)


def entry(name="entry", then="", **more):
    """A command that adds a line to the ledger, and then runs more Python."""
    return python(f"with open('ledger', 'a') as file: print({name!r}, file=file)\n{then}", **more)


def get(url, *evidence, **fields):
    return request("http", "request", *evidence, url=url, **fields)


def post(url="<provider>/orders", *evidence, method="POST", **fields):
    return get(url, *evidence or [equals("success", True)], method=method, **fields)


def memory(action, **fields):
    return request("memory", action, **fields)


def step(function, *args):
    return request("python", "call", function=function, args=[*args])


def exits(code):
    return {"type": "exit_code", "value": code}


def exists(path):
    return {"type": "file_exists", "path": path}


def absent(path):
    return {"type": "file_absent", "path": path}


def holds(path, text):
    return {"type": "file_hash", "path": path, "sha256": digest(text)}


def equals(path, value):
    return {"type": "result_equals", "path": path, "value": value}


def contains(path, value):
    return {"type": "result_contains", "path": path, "value": value}


def probe(url="<provider>/state", path="json.applied", value=1):
    return {"type": "http_resource_matches", "url": url, "path": path, "value": value}


def node(name, request, **fields):
    return {"id": name, "request": request, **fields}


def typed(name, kind, **fields):
    return {"id": name, "type": kind, **fields}


def workflow(*nodes, **fields):
    return {"name": "job", "nodes": [*nodes], **fields}


def grant(capability, **fields):
    return {"id": "granted", "capability": capability, "effects": ["mutate"], **fields}


def credential(**fields):
    """For a policy's `credentials`. Unless the case says otherwise, its value is the canary."""
    inject = {"header": "Authorization", "scheme": "Bearer"}
    usual = {"source": {"env": CREDENTIAL_VARIABLE}, "inject": inject, "hosts": ["127.0.0.1"]}
    return {"shop": usual | fields}


def digest(text):
    return sha256(text.encode()).hexdigest()
