import asyncio
from pathlib import Path

from agents import Agent, Runner, function_tool, set_tracing_disabled


@function_tool
def read_file(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


async def main() -> None:
    agent = Agent(name="Reader", instructions="Answer from the files.", tools=[read_file])
    print((await Runner.run(agent, "Who owns notes.txt?")).final_output)
    streamed = Runner.run_streamed(agent, "Whom do I ask about notes.txt?")
    async for _ in streamed.stream_events():
        pass
    print(streamed.final_output)


set_tracing_disabled(True)  # Traces go to a fixed host, whatever the base URL.
asyncio.run(main())
