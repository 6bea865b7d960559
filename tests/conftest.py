import os
import signal

from hypothesis import settings

# Tests talk to loopback only, and never see the settings or keys of whoever runs them.
for name in list(os.environ):
    if name.startswith(
        ("SAYSO_", "AWS_", "OPENAI_", "ANTHROPIC_", "AI_GATEWAY_", "KV_", "UPSTASH_", "OTEL_")
    ) or name in ("VERCEL", "VERCEL_OIDC_TOKEN", "VERCEL_QUEUE_TOKEN", "CRON_SECRET"):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
)

# A shell's background job ignores Ctrl-C, and so would each command that a test interrupts.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
