"""What a Lambda zip is built for, and whether a file would run there."""

import re
from pathlib import Path
from typing import NamedTuple, Self

import yaml

from sayso.errors import ConfigError

#: By Lambda's name: the name in wheels, and the number in ELF headers.
MACHINES = {"x86_64": ("x86_64", 62), "arm64": ("aarch64", 183)}


class Target(NamedTuple):
    runtime: str = "python3.12"
    architecture: str = "x86_64"

    @classmethod
    def of(cls, project: Path) -> Self:
        """The provider's runtime and architecture in serverless.yml, if there is one."""
        file = project / "serverless.yml"
        if not file.exists():
            return cls()
        try:
            # This loader builds only strings, lists and dicts, and so passes over tags like !Ref.
            service = yaml.load(file.read_bytes(), yaml.BaseLoader)
            target = cls(**{k: v for k, v in service["provider"].items() if k in cls._fields})
            functions = [dict(function) for function in service.get("functions", {}).values()]
        except yaml.YAMLError as error:
            raise ConfigError(f"serverless.yml: {' '.join(str(error).split())}") from None
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ConfigError("serverless.yml needs `provider` and `functions` tables.") from None
        if not re.fullmatch(r"python3\.(1[1-9]|[2-9]\d)", str(target.runtime)):
            raise ConfigError("In serverless.yml, write out the runtime: python3.11 or later.")
        if str(target.architecture) not in MACHINES:
            raise ConfigError("In serverless.yml, write out the architecture: x86_64 or arm64.")
        for key, value in target._asdict().items():
            if any(function.get(key, value) != value for function in functions):
                raise ConfigError(f"In serverless.yml, set the {key} under `provider` alone.")
        return target

    @property
    def python(self) -> str:
        return self.runtime.removeprefix("python")

    @property
    def platform(self) -> str:
        """For uv. Python 3.11 runs on Amazon Linux 2, whose C library is older."""
        glibc = "2_17" if self.python == "3.11" else "2_34"
        return f"{MACHINES[self.architecture][0]}-manylinux_{glibc}"

    def can_load(self, file: Path) -> bool:
        """False for compiled code that was built for another processor, system or Python."""
        with file.open("rb") as opened:
            header = opened.read(20)
        if not header.startswith(b"\x7fELF"):
            return file.suffix not in (".so", ".pyd")
        tag = re.search(r"\.cpython-(\d+)", file.name)
        if tag and tag[1] != self.python.replace(".", ""):
            return False
        return int.from_bytes(header[18:], "little") == MACHINES[self.architecture][1]
