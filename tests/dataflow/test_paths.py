"""A value cannot make a path name a parent of, or something outside, what was written."""

import pytest
from msgspec import json

from melra.spec.resolving import Unresolvable, resolve_request
from melra.spec.stored import encode_template
from tests.dataflow.flows import error_of, setting, step
from tests.effects.bench import tree
from tests.support.documents import command, definition, exists, file, info, request, typed, write

X, Y = "${{ inputs.x }}", "${{ inputs.y }}"


def resolved(template, x, y=None):
    context = {"inputs": {"x": x, "y": y}}
    return json.decode(resolve_request(encode_template(template), lambda expressions: context))


def upload(paths):
    target = {"selector": "input"}
    return request({"kind": "browser", "action": "upload", "target": target, "filePaths": paths})


def delete(url):
    return request({"kind": "http", "action": "request", "method": "DELETE", "url": url})


@pytest.mark.parametrize("value", ["", ".", "..", "/", "./", "a/..", "a/../..", "../b"])
@pytest.mark.parametrize(
    "template",
    [
        file("delete", f"tenants/{X}"),
        file("delete", X),
        file("delete", f"tenants/{X}/cache"),
        file("move", "a", destination=f"old/{X}"),
        command("ls", fields={"cwd": f"tenants/{X}"}),
        command("rm", "-r", f"tenants/{X}"),
        command("rm", "-r", f"Client Files/{X}"),
        command("rm", "-r", f"{X}/*"),
        command("rm", "-r", f"{Y}{X}"),
        command("rsync", f"tenants/{X}:/data"),
        command("aws", f"s3://bucket/tenants/{X}"),
        command("make", fields={"env": {"DIR": f"tenants/{X}"}}),
        info(requiredEvidence=[exists(f"out/{X}")]),
        info(reconciliation=[{"type": "file_absent", "path": f"out/{X}"}]),
        info(requiredEvidence=[{"type": "file_hash", "path": f"out/{X}", "sha256": "0" * 64}]),
        upload([f"out/{X}"]),
    ],
)
def test_a_value_that_names_nothing_or_climbs_is_refused(template, value):
    with pytest.raises(Unresolvable, match=r"inputs\.x\]?` (is empty|is only|has `\.\.`)"):
        resolved(template, value, "tenants/")


@pytest.mark.parametrize("value", ["", "/", "../b"])
@pytest.mark.parametrize(
    "template",
    [
        file("delete", f"logs/{X}*"),
        command("ls", fields={"cwd": X}),
        command("rm", "-r", f"{X}/build"),
        command("tar", f"--directory={X}/out"),
        command("tar", f"-C{X}/out"),
        upload("${{ ['a', inputs.x] }}"),
    ],
)
def test_nor_may_it_leave_only_a_glob_or_move_the_start(template, value):
    with pytest.raises(Unresolvable, match=r"inputs\.x\]?` (is empty|is only|has `\.\.`)"):
        resolved(template, value)


@pytest.mark.parametrize("value", ["", ".", "../b"])
@pytest.mark.parametrize(
    "joined",
    [
        "join('/', ['tenants', inputs.x])",
        "join('/', ['tenants', inputs.x, 'cache'])",
        "join('', [join('/', ['tenants', inputs.x]), '*'])",
        "['tenants/', inputs.x] | join('', @)",
    ],
)
def test_what_is_joined_into_a_path_is_held_to_the_same_rule(joined, value):
    one, several = f"${{{{ {joined} }}}}", f"${{{{ ['-r', {joined}] }}}}"
    for each in (file("delete", one), command("rm", one), command("rm", fields={"args": several})):
        with pytest.raises(Unresolvable, match=r"joins a part that is|has `\.\.`"):
            resolved(each, value)
        assert "tenants/a" in str(resolved(each, "a"))


@pytest.mark.parametrize("value", ["..", "../keep", "a b/../../keep"])
@pytest.mark.parametrize("argument", [X, f"--directory={X}"])
def test_an_argument_cannot_climb_out_of_its_folder(argument, value):
    with pytest.raises(Unresolvable, match=r"has `\.\.`"):
        resolved(command("rm", argument, fields={"cwd": "tenants"}), value)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        (file("delete", f"dist/app-1.0{X}.txt"), ""),
        (file("delete", f"dist/{X}app"), ""),
        (file("delete", f"{X}/build"), "."),
        (file("list", X), "."),
        (command("ls", fields={"cwd": X}), "."),
        (command("sed", f"s/x/{X}/"), ""),
        (command("sed", f"s/^v=.*/v={X}/g"), ""),
        (command("git", X), "."),
        (command("git", X), ""),
        (command("git", f"--name={X}"), ""),
        (command("git", X), "v1..v2"),
        (command("git", f"origin/main..{X}"), ""),
        (command("git", X), "Import from ../../lib, not a//b/"),
        (command("git", X), "https://a.test/b/"),
        (command("make", fields={"env": {"FLAGS": X}}), ""),
    ],
)
def test_a_harmless_value_is_put_in_as_it_is(template, value):
    expected = json.decode(json.encode(template).decode().replace(X, value))["operation"]
    assert expected.items() <= resolved(template, value)["operation"].items()


@pytest.mark.parametrize(
    ("path", "x", "y"),
    [(f"t/{X}{Y}", "a/.", "./b"), (f"t/.{X}", "./b", None), (f"t/..{X}", "/b", None)],
)
def test_pieces_cannot_make_two_dots_between_them(path, x, y):
    with pytest.raises(Unresolvable, match=r"makes `\.\.` with what is beside it"):
        resolved(file("delete", path), x, y)


@pytest.mark.parametrize("value", ["a", "a/b.txt", "./a", "a/", ".env", "a..b", "...", "/w/a"])
@pytest.mark.parametrize("path", [X, f"t/{X}", f"t/../u/{X}"])
def test_an_ordinary_path_is_kept_as_it_is(path, value):
    assert resolved(file("stat", path), value)["operation"]["path"] == path.replace(X, value)


@pytest.mark.parametrize("value", ["", ".."])
@pytest.mark.parametrize("argument", [f"fix a/b: {X}", f"http://a.test/?q={X}", f"s|a/b|{X}|"])
def test_an_argument_that_is_not_plainly_a_path_takes_any_value(argument, value):
    args = resolved(command("git", argument), value)["operation"]["args"]
    assert args == [argument.replace(X, value)]


@pytest.mark.parametrize(
    "url", [f"http://a.test/t/{X}", f"http://a.test/{X}/b", f"http://{X}a.test"]
)
def test_an_empty_value_is_refused_in_a_url_before_its_query(url):
    with pytest.raises(Unresolvable, match=r"`inputs\.x` is empty"):
        resolved(delete(url), "")
    assert resolved(delete(f"http://a.test/t?q={X}"), "")["operation"]["url"].endswith("?q=")


@pytest.mark.parametrize("tenant", ["", "../keep"])
def test_removing_one_tenant_removes_no_others(machine, tenant):
    for folder in ("tenants/a", "keep"):
        (machine.work / folder).mkdir(parents=True)
    before = tree(machine.work)
    removal = step("d", file("delete", f"tenants/{X}", recursive=True))
    path = machine.save(definition(step("first", write("out")), removal, inputs={"x": {}}))
    error = machine.error("workflow", "run", path, "--yes", *setting(x=tenant))
    assert "nodes[1].request.operation.path: `inputs.x`" in error

    removals = [file("delete", "tenants/${{ item }}", recursive=True)]
    run = machine.run(typed("d", "for_each", items=f"['{tenant}']", body=removals), exit=2)
    assert "expression_failed: item 0: operation.path: `item`" in error_of(run, "d")
    assert tree(machine.work) == before
