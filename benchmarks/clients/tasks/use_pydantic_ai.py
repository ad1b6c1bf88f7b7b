from pathlib import Path

from pydantic_ai import Agent


def read_file(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


for model in ("openai:gpt-5.5", "anthropic:claude-sonnet-4-6", "google:gemini-2.5-flash"):
    agent = Agent(model, tools=[read_file])
    print(agent.run_sync("Who owns notes.txt?").output)
    print(agent.run_stream_sync("Whom do I ask about notes.txt?").get_output())
