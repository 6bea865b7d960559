"""What goes in the zip, and for which machine. tests/platforms builds and runs whole ones."""

import pytest

from sayso.cli.lambda_target import Target
from sayso.cli.own_files import own_files
from sayso.errors import ConfigError
from tests.platforms import building
from tests.support import needs


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def elf(machine):
    return b"\x7fELF".ljust(18, b"\0") + machine.to_bytes(2, "little")


def test_code_and_its_data_go_in_and_secrets_stay_out(tmp_path):
    shipped = "api/index.py api/prompts/a.md api/ca.pem api/built.js shop/a.py shop/a.csv rules.py"
    left_out = """
    .env .env.local api/.env api/prod.env api/a.DB api/a.sqlite3-wal api/test_index.py
    api/tests/a.py tests/a.py credentials.json dump.sql
    exports/people.csv httpx.py secrets/rotate.py shop/Prod.PEM
    shop/service-account.json shop/local.ini local_settings.py scripts/seed.py lib/sayso/app.py
    env/pyvenv.cfg env/lib/a.py build/a.py
    """
    write(tmp_path, dict.fromkeys([*shipped.split(), *left_out.split()], ""))
    write(tmp_path, {".gitignore": "local*\r\nbuilt.js\r\n", ".vercelignore": "/scripts"})
    (tmp_path / "api/settings").symlink_to(tmp_path / ".env")
    found = own_files(tmp_path, installed={"httpx"})
    assert {file.relative_to(tmp_path).as_posix() for file in found} == set(shipped.split())


def test_the_target_comes_from_serverless_yml(tmp_path):
    service = "\ufeffprovider:\r\n  runtime: 'python3.13' # new\r\n  architecture: arm64\r\n"
    write(tmp_path, {"serverless.yml": service + "  role: !Ref Role\r\n"})
    target = Target.of(tmp_path)
    assert (target.python, target.platform) == ("3.13", "aarch64-manylinux_2_34")


@pytest.mark.parametrize(
    ("service", "told"),
    [
        ("", "provider"),
        ("provider: [", "line 1"),
        ("provider: {runtime: nodejs22.x}", "python3.11 or later"),
        ("provider: {architecture: '${opt:arch}'}", "x86_64 or arm64"),
        ("provider: {}\nfunctions: {agent: {architecture: arm64}}", "under `provider` alone"),
    ],
)
def test_a_target_that_is_unclear_is_refused(tmp_path, service, told):
    write(tmp_path, {"serverless.yml": service})
    with pytest.raises(ConfigError, match=told):
        Target.of(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "fits"),
    [
        ("a.cpython-312-x86_64-linux-gnu.so", elf(62), True),
        ("a.cpython-311-x86_64-linux-gnu.so", elf(62), False),
        ("a.abi3.so", elf(183), False),
        ("program", elf(183), False),
        ("a.cpython-312-darwin.so", b"\xcf\xfa\xed\xfe", False),
        ("empty.py", b"", True),
    ],
)
def test_compiled_code_must_be_for_the_target(tmp_path, name, content, fits):
    write(tmp_path, {name: content})
    assert Target().can_load(tmp_path / name) == fits


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"api/fast.so": elf(183)}, "api/fast.so wasn't built for python3.12 on x86_64"),
        ({"shop/orders.py": "def"}, "doesn't compile"),
    ],
)
def test_a_refused_build_leaves_no_earlier_zip(sayso, tmp_path, files, told):
    needs.program("uv")
    building.runtime_python()
    assert sayso("init", ".")[0]
    earlier = ["build/lambda.zip", "build/lambda-python3.12-x86_64.json"]
    write(tmp_path, files | dict.fromkeys(earlier, ""))
    passed, said = sayso("package")
    assert not passed
    assert told in said
    assert list((tmp_path / "build").iterdir()) == []
