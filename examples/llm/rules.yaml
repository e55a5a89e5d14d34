# An LLM API, limited in requests and in tokens. A request takes from both, or from neither.

rules:
  - name: per-ip
    limit: 600/min

  - name: requests
    match: { path: /v1/** }
    key: header.authorization
    limit: 50/min

  # The request's own `max_tokens` is reserved. When the response says what was really used, the
  # difference is given back or taken, into debt if need be. A failed request costs no tokens.
  - name: tokens
    match: { method: POST, path: /v1/** }
    key: header.authorization
    limit: 40000/min
    cost: body.max_tokens
    cost_from: x-tokens-used
    count_if: { status: { not: [4xx, 5xx] } }

max_body: 8MiB
