"""Requests to one DynamoDB table: the client, its retries, and what each failure means."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sayso.errors import ConfigError, StoreError
from sayso.ids import new_id
from sayso.settings import aws_region
from sayso.stores import threaded
from sayso.stores.threaded import PerProcess, TransientError, retried, unanswered

Item = dict[str, Any]

#: What the app's role needs on the table. A transaction takes the permission of each of its steps.
IAM_ACTIONS = frozenset(
    {
        "dynamodb:BatchWriteItem",
        "dynamodb:ConditionCheckItem",
        "dynamodb:DeleteItem",
        "dynamodb:GetItem",
        "dynamodb:PutItem",
        "dynamodb:Query",
    }
)

# A cancelled transaction's reasons are named differently from a plain request's errors.
THROTTLED = {
    "ProvisionedThroughputExceeded",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "ThrottlingError",
    "ThrottlingException",
}
BUSY = {
    "TransactionConflict",
    "TransactionConflictException",
    "TransactionInProgressException",
}
BAD_CREDENTIALS = {
    "ExpiredTokenException",
    "IncompleteSignatureException",
    "InvalidSignatureException",
    "UnrecognizedClientException",
}
THROTTLING = "DynamoDB is throttling the table. Try again; if it lasts, raise the table's limits."


class RefusedError(StoreError):
    """DynamoDB answered that it did nothing, for these reasons."""

    def __init__(self, message: str, reasons: set[str]) -> None:
        super().__init__(message)
        self.reasons = reasons


class RefusedForNowError(RefusedError, TransientError):
    pass


class Table:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{3,255}", name):
            raise ConfigError(
                "SAYSO_STORE must be dynamodb://TABLE, where the table's name is 3 to 255 "
                "letters, digits and `_.-`."
            )
        self.name = name
        self._client = PerProcess(_connect)

    def call(self, operation: str, **request: Any) -> Item:
        return retried(lambda: self._attempt(operation, TableName=self.name, **request))

    def transact(self, steps: Sequence[tuple[str, Item]]) -> bool:
        """Take every step, or none. False if a condition doesn't hold."""
        items = [{kind: {"TableName": self.name, **step}} for kind, step in steps]
        token = new_id("")

        def attempt() -> bool:
            nonlocal token
            try:
                self._attempt("transact_write_items", TransactItems=items, ClientRequestToken=token)
            except RefusedError as error:
                if "ConditionalCheckFailed" in error.reasons:
                    return False
                # The token stays only while the outcome is unknown, to get that outcome back.
                if "TransactionCanceledException" in error.reasons:
                    token = new_id("")
                raise
            return True

        return retried(attempt)

    def pages(self, partition: str, after: str = "", **request: Any) -> Iterator[list[Item]]:
        """A partition's items whose sort keys follow `after`. A `Limit` counts across pages."""
        values = {":p": {"S": partition}} | ({":s": {"S": after}} if after else {})
        request |= {
            "KeyConditionExpression": "pk = :p AND sk > :s" if after else "pk = :p",
            "ExpressionAttributeValues": values,
            "ConsistentRead": True,
        }
        while True:
            page = self.call("query", **request)
            yield page["Items"]
            if "Limit" in request:
                request["Limit"] -= len(page["Items"])
            if "LastEvaluatedKey" not in page or request.get("Limit") == 0:
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]

    def get(self, key: Item, attribute: str) -> Item | None:
        found = self.call("get_item", Key=key, ProjectionExpression=attribute, ConsistentRead=True)
        value: Item | None = found.get("Item", {}).get(attribute)
        return value

    def delete(self, keys: Sequence[Item]) -> None:
        for start in range(0, len(keys), 25):
            self._write([{"DeleteRequest": {"Key": key}} for key in keys[start : start + 25]])

    def close(self) -> None:
        if client := self._client.take():
            client.close()

    def _write(self, writes: list[Item]) -> None:
        def attempt() -> None:
            reply = self._attempt("batch_write_item", RequestItems={self.name: writes})
            writes[:] = reply.get("UnprocessedItems", {}).get(self.name, [])
            if writes:
                raise TransientError(THROTTLING)

        retried(attempt)

    def _attempt(self, operation: str, **request: Any) -> Item:
        from botocore import exceptions

        try:
            reply: Item = getattr(self._client.get(), operation)(**request)
        except exceptions.ClientError as error:
            raise self._refusal(error.response) from error
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise unanswered("DynamoDB") from error
        except exceptions.NoRegionError as error:
            raise StoreError("Set AWS_REGION to the region of the DynamoDB table.") from error
        except (exceptions.BotoCoreError, ValueError) as error:
            raise StoreError(
                f"DynamoDB can't be used with these AWS settings ({type(error).__name__}). Give "
                "the app a role, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a region."
            ) from error
        return reply

    def _refusal(self, response: Item) -> StoreError:
        """AWS's own text is left out, since it names the account and the role."""
        code = response["Error"].get("Code", "")
        reasons = {code, *(why.get("Code", "") for why in response.get("CancellationReasons", []))}
        reasons.discard("None")
        if reasons & THROTTLED:
            return RefusedForNowError(THROTTLING, reasons)
        if reasons & BUSY or response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
            return RefusedForNowError("DynamoDB is busy. Try again.", reasons)
        if code == "ResourceNotFoundException":
            region = self._client.get().meta.region_name
            advice = (
                f"There is no DynamoDB table {self.name} in {region}. "
                "Run `sayso create-table`, or check SAYSO_STORE and AWS_REGION."
            )
        elif code == "AccessDeniedException":
            denied = re.search(r"dynamodb:[A-Z]\w+", response["Error"].get("Message", ""))
            actions = denied[0] if denied else ", ".join(sorted(IAM_ACTIONS))
            advice = f"DynamoDB denied access. Allow {actions} on the table {self.name}."
        elif code in BAD_CREDENTIALS:
            advice = f"DynamoDB rejected the AWS credentials ({code}). Check or renew them."
        else:
            advice = (
                f"DynamoDB refused a request ({', '.join(sorted(reasons))}). Check that the table "
                f"{self.name} has the string keys pk and sk."
            )
        return RefusedError(advice, reasons)


def _connect() -> Any:
    # This is boto3's own client. Importing `boto3` itself would load its S3 machinery too.
    from botocore.config import Config
    from botocore.session import get_session

    config = Config(
        connect_timeout=threaded.CONNECT_SECONDS,
        read_timeout=threaded.REPLY_SECONDS,
        max_pool_connections=threaded.CONNECTIONS,
        tcp_keepalive=True,
        parameter_validation=False,
        # botocore doesn't retry a cancelled transaction, and counts attempts instead of seconds.
        retries={"mode": "standard", "total_max_attempts": 1},
    )
    return get_session().create_client("dynamodb", region_name=aws_region(), config=config)
