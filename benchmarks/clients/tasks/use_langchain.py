import os
from base64 import b64encode
from pathlib import Path

import tiktoken
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI, OpenAIEmbeddings


def read_file(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


for model in (
    ChatOpenAI(model="gpt-4.1", streaming=True),
    ChatOpenAI(model="gpt-5.5", use_responses_api=True),
    ChatAnthropic(model="claude-sonnet-4-6", streaming=True),
):
    result = create_agent(model, [read_file]).invoke({"messages": [("user", "Who owns notes.txt?")]})
    print(result["messages"][-1].text)

# It sends token arrays, and would download the vocabulary for them. Here each byte is a token.
ranks = {bytes([byte]): byte for byte in range(256)}
copy = Path(os.environ["TIKTOKEN_CACHE_DIR"], "9b5ad71b2ce5302211f9c61530b329a4922fc6a4")  # As a download leaves it.
copy.write_bytes(b"".join(b"%s %d\n" % (b64encode(piece), rank) for piece, rank in ranks.items()))
tiktoken.registry.ENCODINGS["cl100k_base"] = tiktoken.Encoding(
    "bytes", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={}
)
print(OpenAIEmbeddings(model="text-embedding-3-small").embed_documents(["A shop.", "An exporter."]))
