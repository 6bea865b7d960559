import asyncio
import tomllib
from importlib.metadata import version

import pytest

from sayso.stores import open_store
from sayso.stores.base import EMPTY
from sayso.web.auth.keys import KeyRing
from tests.support.needs import ROOT
from tests.support.stores import fresh_store


@pytest.mark.parametrize(
    ("options", "roles"),
    [
        ([], {"user"}),
        (["--role", "user + finance", "--role", "admin"], {"user", "finance", "admin"}),
    ],
)
def test_a_key_signs_its_holder_in(sayso, options, roles):
    _, entry = sayso("key", " Zoë ", *options)
    holder = KeyRing(entry).holder_of(entry.split(":")[2])
    assert (holder.id, set(holder.roles)) == ("Zoë", roles)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["key", "a:b"], "colon"),
        (["dev", "--port", "70000"], "0 to 65535"),
        (["package"], "sayso init"),
        (["create-table"], "dynamodb://TABLE"),
        (["create-table", "redis://:hunter2@host"], "dynamodb://TABLE"),
        (["check", "no good"], "MODULE:APP"),
        (["init", "/dev/null/x"], "Not a directory"),
    ],
)
def test_bad_input_is_named(sayso, arguments, told):
    passed, said = sayso(*arguments)
    assert not passed
    assert told in said
    assert "hunter2" not in said


def test_create_table_makes_one_that_works_and_can_be_repeated(sayso):
    with fresh_store("dynamodb"):
        assert sayso("create-table", SAYSO_STORE=" DynamoDB://made/ ")[1].startswith("Created made")
        assert sayso("create-table", "made")[1].startswith("made was there already")
        assert asyncio.run(open_store("dynamodb://made").append("a", EMPTY, "t", b"x"))


def test_init_names_no_path_and_no_package_called_sayso(sayso, tmp_path):
    assert sayso("init", "shop/")[0]
    written = (tmp_path / "shop/pyproject.toml").read_text()
    project = tomllib.loads(written)["project"]
    assert project["name"] == "sayso-shop"
    assert not [each for each in project["dependencies"] if "sayso" in each]
    assert str(ROOT) not in written
    for name in ("api/vercel_queue.py", "vercel.json", ".vercelignore", "lib/sayso/app.py"):
        assert (tmp_path / "shop" / name).read_text() == (ROOT / name).read_text()


def test_the_version_is_the_installed_one(sayso):
    assert sayso("--version") == (True, f"sayso {version('sayso')}\n")


def test_init_overwrites_nothing(sayso, tmp_path):
    (tmp_path / "vercel.json").write_text("mine")
    passed, said = sayso("init", ".")
    assert not passed
    assert "already has vercel.json" in said
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
