import os

# LangChain and the Agents SDK send traces out if the environment says so.
for name in [name for name in os.environ if name.startswith(("LANGCHAIN_", "LANGSMITH_"))]:
    del os.environ[name]
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
