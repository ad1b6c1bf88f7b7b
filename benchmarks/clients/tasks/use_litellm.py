from pathlib import Path

import litellm

messages = [{"role": "user", "content": f"Who owns this?\n{Path('notes.txt').read_text()}"}]
for model in ("openai/gpt-5.5", "anthropic/claude-sonnet-4-6"):
    print(litellm.completion(model, messages).choices[0].message.content)
    chunks = litellm.completion(model, messages, stream=True)
    print("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
