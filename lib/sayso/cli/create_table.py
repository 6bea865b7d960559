"""`sayso create-table`: a DynamoDB table without serverless.yml, or the tables in Postgres."""

from sayso.cli.project import read_dotenv
from sayso.errors import ConfigError
from sayso.settings import text
from sayso.stores import needing_extra, split_url


def create(table: str | None) -> None:
    read_dotenv()
    scheme, rest = split_url(table or text("SAYSO_STORE") or "")
    if scheme == "postgresql":
        _in_postgres(f"{scheme}://{rest}")
    elif scheme == "dynamodb" or (table and not scheme):
        _in_dynamodb(rest)
    else:
        raise ConfigError(
            "Name a DynamoDB table, or set SAYSO_STORE to dynamodb://TABLE or postgresql://HOST/DB."
        )


def _in_dynamodb(name: str) -> None:
    from sayso.stores.dynamodb import IAM_ACTIONS, create_table

    print(f"Created {name}." if create_table(name) else f"{name} was there already.")
    print(f"Set SAYSO_STORE=dynamodb://{name}, and allow the app {', '.join(sorted(IAM_ACTIONS))}.")


def _in_postgres(url: str) -> None:
    with needing_extra("Postgres", "postgres"):
        from sayso.stores.postgres import GRANTS, create_tables

    is_new = create_tables(url)
    print("Created the tables in the schema sayso." if is_new else "The tables were there already.")
    print("If the app connects as another user, run these with its name:", *GRANTS, sep="\n  ")
