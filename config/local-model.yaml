# yaml-language-server: $schema=./headgate.schema.json
# A model server of your own, such as Ollama or vLLM. It has no quota, only so many calls that it
# can run at once. Holding the rest in Headgate makes the wait fair and visible.

upstreams:
  local:
    url: ${MODEL_SERVER_URL:-http://127.0.0.1:11434/v1}
    provider: compatible

tenant: headers["x-tenant-id"]

rules:
  # Set the limit to the server's own: OLLAMA_NUM_PARALLEL, or vLLM's --max-num-seqs.
  - name: gpu
    match: method == "POST"
    concurrency: { key: model, limit: 4 }
