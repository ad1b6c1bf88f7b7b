from pathlib import Path

from google import genai


def read_file(file_path: str) -> str:
    """Read a file."""
    return Path(file_path).read_text()


client, model = genai.Client(), "gemini-2.5-flash"
print(client.chats.create(model=model, config={"tools": [read_file]}).send_message("Who owns notes.txt?").text)
chunks = client.models.generate_content_stream(model=model, contents=f"Who owns this?\n{read_file('notes.txt')}")
print("".join(chunk.text or "" for chunk in chunks))
reply = client.models.embed_content(model="gemini-embedding-001", contents=["A shop.", read_file("notes.txt")])
print([embedding.values for embedding in reply.embeddings])
