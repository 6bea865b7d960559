"""Every error that Sayso raises. A message says what to do, and is safe to show to the caller."""

import logging
import traceback
from collections.abc import Mapping

from sayso.ids import new_id

logger = logging.getLogger("sayso")


class SaysoError(Exception):
    code = "error"
    #: Whether the same request could succeed later, with nothing changed.
    retryable = False

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = str(message)
        self.code = code or self.code

    @property
    def may_pass(self) -> bool:
        """Whether a turn that ends in this is worth another try, here or on another deployment."""
        return self.retryable or isinstance(self, CannotRunError)


class ConfigError(SaysoError):
    """A setting, tool or loop is wrong. The fault is the deployer's."""

    code = "bad_configuration"


def unusable(tool_name: str, why: str) -> ConfigError:
    return ConfigError(f"The tool {tool_name!r} can't be used: {why}.")


class MissingSettingError(ConfigError):
    """A setting is absent. An app still starts, to tell its callers what to set."""

    code = "not_configured"


class ToolError(SaysoError):
    """Raise this in a tool to tell the model and the user what went wrong."""

    code = "tool_failed"


class OutcomeUnknownError(ToolError):
    """Raise this in a tool that can't tell whether it took effect, with the cause as a clause."""

    code = "outcome_unknown"


class HookError(ToolError):
    """A hook was asked, or answered, in a way that can't be honoured."""

    code = "bad_hook"


class HookExpiredError(HookError):
    """Raised by `ai.hook` when nobody answered in time. Uncaught, it ends the call as `expired`."""

    code = "expired"


class ModelError(SaysoError):
    code = "model_failed"

    def __init__(self, message: str, *, code: str | None = None, retryable: bool = False) -> None:
        super().__init__(message, code=code)
        self.retryable = retryable

    @property
    def is_outage(self) -> bool:
        """Whether the provider is at fault, not the request, so another model should be asked."""
        return self.retryable or self.code in ("model_unreachable", "quota_spent")


class ContextOverflowError(ModelError):
    """The request holds more than the model, or its provider, takes at once."""

    code = "context_overflow"


class ContentRefusedError(ModelError):
    """The provider's filter refused something in the request, and would refuse it again."""

    code = "refusal"


class AttachmentRejectedError(ModelError):
    """The model can't read a file in the request, and would refuse it again."""

    code = "attachment_rejected"

    def __init__(self, message: str, *, url: str | None = None) -> None:
        super().__init__(message)
        #: The `FilePart.url` at fault, if that is known.
        self.url = url


class RequestRefusedError(ModelError):
    """The provider refused the request for an unknown reason. A shorter request may succeed."""

    code = "model_rejected"


class LimitError(SaysoError):
    """A run reached its step limit, or a step can't fit in an invocation."""

    code = "limit_reached"


class UnavailableError(SaysoError):
    """A service that the request needs didn't answer."""

    code = "unavailable"
    retryable = True


class StoreError(UnavailableError):
    """The store didn't answer, or refused. A write that raises this may still have happened."""

    code = "store_unavailable"


class UnreadableThreadError(SaysoError):
    code = "thread_damaged"


class NewerFormatError(SaysoError):
    """Unlike a damaged thread, this one is whole, and must be left alone."""

    code = "newer_format"


class UnexpectedError(SaysoError):
    """Stands in for an exception whose own text may hold secrets."""

    code = "internal_error"
    retryable = True

    @classmethod
    def logged(
        cls,
        what: str,
        error: BaseException,
        *,
        about: Mapping[str, object] | None = None,
        hiding: str | None = None,
    ) -> "UnexpectedError":
        """Log `error` with the facts in `about`, and with the secret `hiding` masked."""
        reference = new_id("err")
        facts = "".join(f", {name} {value!r}" for name, value in (about or {}).items() if value)
        if hiding:
            trace = "".join(traceback.format_exception(error)).replace(hiding, "[hidden]")
            logger.error("%s (reference %s%s)\n%s", what, reference, facts, trace)
        else:
            logger.error("%s (reference %s%s)", what, reference, facts, exc_info=error)
        return cls(f"{what}. The server's log has the details, under reference {reference}.")


class BadRequestError(SaysoError):
    code = "bad_request"


class InvalidInputError(BadRequestError):
    """Values that don't fit their schema. `fields` maps each dotted path to its problem."""

    code = "invalid_input"

    def __init__(self, what: str, fields: Mapping[str, str]) -> None:
        problems = "; ".join(f"{path}: {why}" if path else why for path, why in fields.items())
        super().__init__(f"{what}: {problems}")
        self.fields = dict(fields)


class TooLargeError(BadRequestError):
    code = "too_large"


class UnauthenticatedError(SaysoError):
    code = "unauthenticated"


class ForbiddenError(SaysoError):
    code = "forbidden"


class NotFoundError(SaysoError):
    code = "not_found"


class ConflictError(SaysoError):
    code = "conflict"


class GoneError(ConflictError):
    """A callback came after its call had ended without it."""

    code = "too_late"


class CannotRunError(ConflictError):
    """This deployment can't run an approved call. Another may, so the approval is not spent."""

    code = "cannot_run"

    def __init__(self, why: str) -> None:
        super().__init__(f"{why}, so this deployment can't run the call. Deny it, or try later.")


class RateLimitedError(SaysoError):
    code = "rate_limited"
    retryable = True

    def __init__(self, retry_after: int, message: str = "", *, code: str | None = None) -> None:
        super().__init__(
            message or f"Too many turns in a minute. Try again in {retry_after} s.", code=code
        )
        self.retry_after = retry_after
