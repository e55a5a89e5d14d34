# A count of 0 refuses everything, with no wait, whatever the burst or queue.
rules:
  - name: token-bucket
    match: { via: token-bucket }
    key: [user]
    algorithm: token-bucket
    limit: 0/min
    burst: 5
  - name: leaky-bucket
    match: { via: leaky-bucket }
    key: [user]
    algorithm: leaky-bucket
    limit: 0/min
    queue: 4
  - name: fixed-window
    match: { via: fixed-window }
    key: [user]
    algorithm: fixed-window
    limit: 0/min
  - name: sliding-log
    match: { via: sliding-log }
    key: [user]
    algorithm: sliding-log
    limit: 0/min
  - name: sliding-counter
    match: { via: sliding-counter }
    key: [user]
    algorithm: sliding-counter
    limit: 0/min
