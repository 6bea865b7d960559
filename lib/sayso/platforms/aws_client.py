"""Blocking calls to one of the AWS services around the function, and what their failures mean."""

from typing import Any

from sayso.errors import ConflictError, UnavailableError
from sayso.settings import aws_region
from sayso.stores.threaded import PerProcess

_SECONDS = 3


class AwsClient:
    """botocore is loaded on first use."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._client = PerProcess(self._connect)

    def call(self, action: str, **request: Any) -> dict[str, Any]:
        from botocore import exceptions, xform_name

        try:
            reply: dict[str, Any] = getattr(self._client.get(), xform_name(action))(**request)
        except exceptions.ClientError as error:
            # AWS's own text names the permission or the resource that is missing.
            is_repeat = error.response["Error"].get("Code") == "ConflictException"
            raise (ConflictError if is_repeat else UnavailableError)(str(error)) from error
        except exceptions.BotoCoreError as error:
            raise UnavailableError(f"AWS's {self._service} could not be called: {error}") from error
        return reply

    def close(self) -> None:
        if client := self._client.take():
            client.close()

    def _connect(self) -> Any:
        from botocore.config import Config
        from botocore.session import get_session

        config = Config(
            connect_timeout=_SECONDS, read_timeout=_SECONDS, retries={"mode": "standard"}
        )
        return get_session().create_client(self._service, region_name=aws_region(), config=config)
