prompts: ["{{ question }}\n{{ notes }}"]
providers: ["openai:chat:gpt-4.1", "anthropic:messages:claude-sonnet-4-6"]
defaultTest:
  vars: {notes: "file://notes.txt"}
  assert:
    - {type: similar, value: "Ask the owner.", threshold: -1, provider: "openai:embedding:text-embedding-3-small"}
tests:
  - vars: {question: "Who owns this?"}
  - vars: {question: "Whom do I ask?"}
