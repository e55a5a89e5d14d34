# Each field comes from the first override that matches and sets it. What a client has used stays
# used when its count changes, and another period is another counter.
rules:
  - name: api
    key: [user]
    algorithm: fixed-window
    limit: 4/min
    overrides:
      - { match: { user: root }, limit: unlimited }
      - { match: { tier: pro }, limit: 10/min }
      - { match: { tier: [pro, trial] }, limit: 6/week, cost: 2 }
      - { match: { path: /export }, cost: 5 }
