# Weeks start on Monday. 4 January 2027 is one; the epoch fell on a Thursday.
rules:
  - name: token-bucket
    match: { via: token-bucket }
    key: [user]
    algorithm: token-bucket
    limit: 3/week
    burst: 3
  - name: leaky-bucket
    match: { via: leaky-bucket }
    key: [user]
    algorithm: leaky-bucket
    limit: 3/week
    queue: 2
  - name: fixed-window
    match: { via: fixed-window }
    key: [user]
    algorithm: fixed-window
    limit: 3/week
  - name: sliding-log
    match: { via: sliding-log }
    key: [user]
    algorithm: sliding-log
    limit: 3/week
  - name: sliding-counter
    match: { via: sliding-counter }
    key: [user]
    algorithm: sliding-counter
    limit: 3/week
