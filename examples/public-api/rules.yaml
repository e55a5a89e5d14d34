# A public API with a free plan and a pro plan, in which an export costs as much as 50 requests.

unless:
  - { path: /healthz }
  - { method: OPTIONS } # a browser's CORS preflight

attributes:
  tier: { from: header.x-api-key, table: plans.csv, default: free }

rules:
  # Generous. It stops a client that makes up a new API key for each request.
  - name: per-ip
    limit: 3000/min

  - name: api
    match: { path: /api/** }
    key: header.x-api-key
    limit: 60/min
    overrides:
      - { match: { tier: pro }, limit: 600/min }
      - { match: { path: /api/export }, cost: 50 }
