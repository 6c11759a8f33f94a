"""A memory comes back as it was put, or is refused."""

import pytest

from melra.errors import MelraError
from melra.policy.model import Credential, CredentialHeader, CredentialSource, Policy

RANDOM = "Zq81xT0bLw4Rk7Nc2Vd9"
ORDINARY = [
    "See https://tracker.example/show_bug.cgi?id=4711#c2",
    "https://git.example/diff?commit=3f2a9c1e7b5d4a608f1c2e3d4b5a69788796a5b4",
    "https://git.example/commit/3f2a9c1e7b5d4a608f1c2e3d4b5a69788796a5b4",
    "Did you write to ana@example.com?No.",
    "max_token: 4096, pad_token='<pad>' and token = lexer.next()",
    "password: ask Ana. The secret: patience",
    "password=${DB_PASSWORD_2} and api_key=os.environ['KEY_1']",
    "postgres://user:password@localhost:5432/shop",
    "It uses Bearer authentication",
    "To reset your password: https://intranet.example.com/v2/reset",
    "pk_OrderLineItems2024Archive is the primary key, sk_OrderLineItems2024Archive the sort key",
    "password: 1Password vault Ops",
    "password: argon2id with 64 MB",
    "design token: colorPrimary500",
    "last changed password: 2026-03-01T10:00Z",
    "It starts with -----BEGIN PRIVATE KEY-----. Write ghp_your_token_goes_here",
    "http://localhost:8080?to=ana1@example.com",
    "Drop pk_customer_orders_2024, and set npm_config_registry_url",
    "  [redacted] \0 \r\n e\u0301 \U0001f600 ",
]
SECRET = [
    f"use ghp_{RANDOM}",
    f"sk-{RANDOM}",
    "AKIA" + "A1" * 8,
    "password: Tr0ub4dor&3x",
    f"api_key = '{RANDOM}{RANDOM}'",
    f"Authorization: Bearer eyJ{RANDOM}.{RANDOM}.{RANDOM}",
    f"https://api.example/items?page=2&access_token=sk_live_{RANDOM}",
    f"-----BEGIN PRIVATE KEY-----\n{RANDOM}",
    "postgres://app:s3cret!@db.example/shop",
    "it is plainwords",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_comes_back_unchanged(memories, text):
    fields = dict.fromkeys(("id", "key", "value", "source", "speaker", "episodeId"), text)
    fields["tags"] = [text]
    memories.do("put", **fields)
    (found,) = memories.do("list", key=text)["memories"]
    assert {name: found[name] for name in fields} == fields


@pytest.mark.parametrize("text", SECRET)
def test_a_secret_in_any_field_is_refused_by_that_fields_name(memories, bench, monkeypatch, text):
    monkeypatch.setenv("SHOP_KEY", "plainwords")
    source, inject = CredentialSource(env="SHOP_KEY"), CredentialHeader(header="X-Key")
    credential = Credential(source=source, inject=inject, hosts=("a",))
    bench.policy = Policy(credentials={"shop": credential})
    for name in ("id", "key", "value", "source", "speaker", "episodeId", "tags"):
        fields = {"key": "k", "value": "v", name: [text] if name == "tags" else text}
        with pytest.raises(MelraError, match=f"memory_holds_secret: `{name}` holds"):
            memories.do("put", **fields)
    assert memories.listed() == []
