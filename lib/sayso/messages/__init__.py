"""A conversation, as plain data that survives JSON.

Each model step is one assistant message, and the steps of one reply share a `reply_id`. A call
carries its own start and result, and what it waits for is a part of the same step. So the messages
alone say what is left to do, and no history can hold a result without its call.
"""

from sayso.messages.message import (
    FinishReason,
    Message,
    Part,
    Usage,
    Window,
    assistant_message,
    finish_reason,
    system_message,
    total_usage,
    user_message,
)
from sayso.messages.parts import (
    DataPart,
    FilePart,
    ProviderState,
    ReasoningPart,
    ResultStatus,
    SourcePart,
    TextPart,
    ToolCallPart,
    ToolResult,
)
from sayso.messages.waits import (
    ApprovalWait,
    CallbackWait,
    ClientWait,
    QuestionWait,
    Settlement,
    TimeWait,
    Wait,
)

__all__ = [
    "ApprovalWait",
    "CallbackWait",
    "ClientWait",
    "DataPart",
    "FilePart",
    "FinishReason",
    "Message",
    "Part",
    "ProviderState",
    "QuestionWait",
    "ReasoningPart",
    "ResultStatus",
    "Settlement",
    "SourcePart",
    "TextPart",
    "TimeWait",
    "ToolCallPart",
    "ToolResult",
    "Usage",
    "Wait",
    "Window",
    "assistant_message",
    "finish_reason",
    "system_message",
    "total_usage",
    "user_message",
]
