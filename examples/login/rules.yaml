# Protects a login and its one-time passwords from guessing.
#
# Only failures count, so signing in never locks an account. If the store fails, these routes answer
# 503 rather than let guesses through uncounted.

attributes:
  account: { from: [body.email, body.username] }

rules:
  # One client guessing at one account. The owner, at another address, can still sign in.
  - &failures
    name: login-per-ip-and-account
    match: { method: POST, path: /login }
    key: [ip, account]
    algorithm: sliding-log
    limit: 5/15min
    count_if: { status: [401, 403] }
    on_failure: deny

  # Many clients guessing at one account.
  - <<: *failures
    name: login-per-account
    key: account
    limit: 20/h

  # One client guessing at many accounts. One that keeps hammering is shut out for a while.
  - <<: *failures
    name: login-per-ip
    key: ip
    limit: 50/h
    ban: { after: 300/min, for: 15min }

  # A six-digit code is far easier to guess than a password, so it gets fewer tries.
  - &codes
    <<: *failures
    name: otp-per-ip-and-account
    match: { method: POST, path: /otp }
    limit: 3/15min

  - <<: *codes
    name: otp-per-account
    key: account
    limit: 5/15min

  - <<: *codes
    name: otp-per-ip
    key: ip
    limit: 20/h
