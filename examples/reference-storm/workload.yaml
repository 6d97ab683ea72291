# A helpdesk summariser on a bad day. From this folder:
#   headgate simulate workload.yaml reject.yaml throttle-and-cap.yaml fair-queue.yaml --chart storm.html
provider:
  quota: { limit: 500, tokens: 2000000, period: 1m }
  enforcement: second-bucket
  latency: { min: 10s, max: 20s }

traffic:
  # One customer moves in with 4,000 old tickets.
  - tenant: import
    calls: 4000
    over: 2m
    headers: { x-action: summarize }
    inputTokens: { min: 500, max: 3000 }

  # Twenty others carry on, at a call a minute each.
  - tenant: quiet
    tenants: 20
    calls: 10
    over: 10m
    headers: { x-action: summarize }
    inputTokens: { min: 500, max: 3000 }

  # Every edit to one ticket asks for a new summary.
  - tenant: editor
    calls: 12
    start: 30s
    over: 40s
    headers: { x-action: summarize, x-ticket-id: T-1 }

  # Someone leans on the "regenerate" button.
  - tenant: impatient
    calls: 30
    start: 1m
    over: 5s
    headers: { x-action: regenerate, x-user-id: U-1 }
