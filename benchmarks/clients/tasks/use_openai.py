import json
from pathlib import Path

from openai import OpenAI

client, model = OpenAI(), "gpt-5.5"
schema = {"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]}
tools = [{"type": "function", "name": "read_file", "parameters": schema}]

first = client.responses.create(model=model, input="Who owns notes.txt?", tools=tools)
call = first.output[-1]
notes = Path(json.loads(call.arguments)["file_path"]).read_text()
result = {"type": "function_call_output", "call_id": call.call_id, "output": notes}
print(client.responses.create(model=model, previous_response_id=first.id, input=[result], tools=tools).output_text)

with client.responses.stream(model=model, instructions=notes, input="Who owns this?") as stream:
    print("".join(event.delta for event in stream if event.type == "response.output_text.delta"))
    print(stream.get_final_response().output_text)

for texts, options in ((["A shop.", notes], {}), ("An exporter.", {"encoding_format": "float"})):
    reply = client.embeddings.create(model="text-embedding-3-small", input=texts, **options)
    print([item.embedding for item in reply.data])
