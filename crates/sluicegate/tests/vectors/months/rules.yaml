# A fixed window's month is the calendar's, and the others' is 30 days. 2028 is a leap year.
rules:
  - name: token-bucket
    match: { via: token-bucket }
    key: [user]
    algorithm: token-bucket
    limit: 2/month
    burst: 2
  - name: leaky-bucket
    match: { via: leaky-bucket }
    key: [user]
    algorithm: leaky-bucket
    limit: 2/month
    queue: 1
  - name: fixed-window
    match: { via: fixed-window }
    key: [user]
    algorithm: fixed-window
    limit: 2/month
  - name: sliding-log
    match: { via: sliding-log }
    key: [user]
    algorithm: sliding-log
    limit: 2/month
  - name: sliding-counter
    match: { via: sliding-counter }
    key: [user]
    algorithm: sliding-counter
    limit: 2/month
