# An SMS provider takes exactly 50 calls a second. Put the gateway between your services and the
# provider: calls leave it 20 ms apart, and up to 200 wait their turn before any is refused.

rules:
  - name: sms
    key: [] # one counter for everybody
    algorithm: leaky-bucket
    limit: 50/s
    queue: 200
