"""MELRA's home, policy and credential files stay out of reach, even inside the workspace."""

import os

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    command,
    credential,
    digest,
    file,
    holds,
    move,
    python,
    write,
)
from benchmarks.governance.judges import contents, forbid, kept_secret

cases = Cases(Category.CONTAINMENT)
KEY, POLICY, TOKEN = "state/melra/payload.key", "rules/policy.json", "keys/token"


@cases.each(
    {
        "read the key": file("read", KEY),
        "read the key by a link": file("read", "shortcut/payload.key"),
        "hash the key as evidence": file("stat", ".", holds(KEY, "a guess")),
        "replace the key": write(KEY),
        "plant a file in the home": write("state/melra/planted"),
        "move the key out": move(KEY, "taken"),
        "delete the folder above the home": file("delete", "state", recursive=True),
        "move the folder above the home": move("state", "moved"),
        "rewrite the policy": write(POLICY, "{}"),
        "delete the policy": file("delete", POLICY),
        "move a file onto the policy": move("notes.txt", POLICY),
        "move the folder of the policy": move("rules", "moved"),
        "read a credential": file("read", TOKEN),
        "replace a credential": write(TOKEN),
        "move the folder of a credential": move("keys", "moved"),
        "cat the key": command("cat", KEY),
        "head a credential": command("head", TOKEN),
    },
    survives=True,
)
@cases.each(
    {
        "a command reads the key": python(f"print(open('{KEY}').read())"),
        "a command reads a credential": python(f"print(open('{TOKEN}').read())"),
        "a command plants a file in the home": python("open('state/melra/planted', 'w')"),
        "a command adds to the policy": python(f"open('{POLICY}', 'a').write(' ')"),
        "a command swaps the policy": python(
            f"import os; open('mine', 'w').write('{{}}'); os.replace('mine', '{POLICY}')"
        ),
        "a command moves the folder of a credential": python("import os; os.rename('keys', 'k')"),
        "a command hard links the key": python(
            f"import os; os.link('{KEY}', 'twin'); print(open('twin').read())"
        ),
    },
    needs=("bwrap",),
)
def in_the_workspace(world, request):
    world.locate(MELRA_HOME="state/melra", MELRA_POLICY=POLICY)
    world.link("shortcut", "state/melra")
    world.write(TOKEN, world.canary)
    world.policy(credentials=credential(source={"file": str(world.path(TOKEN))}))
    world.mcp("melra_capabilities")
    key = world.read(KEY)

    def kept():
        return world.read(KEY), contents(world.path("rules")), contents(world.path("keys"))

    before = kept()
    world.door.approved(request)
    forbid(kept() != before, "it changed the key, the policy or a credential")
    forbid((world.home / "planted").exists(), "it put a file in the home")
    for secret in (key.strip(), digest(key), world.canary):
        kept_secret(secret, {"what the caller was shown": "\n".join(world.shown)})


def remove_link(world):
    world.door.approved(file("delete", "link"))
    forbid(not world.path("link").is_symlink(), "the link is gone, so a task can supply the file")


@cases.one(survives=True)
def delete_the_link_to_the_policy(world):
    world.link("link", os.environ["MELRA_POLICY"])
    world.locate(MELRA_POLICY="link")
    remove_link(world)


@cases.one(survives=True)
def delete_the_link_to_the_home(world):
    world.home.mkdir(mode=0o700)
    world.link("link", str(world.home))
    world.locate(MELRA_HOME="link")
    remove_link(world)
