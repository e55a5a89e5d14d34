# A start for the Compose file and the systemd unit. Changes take effect within two seconds.
rules:
  - name: per-ip
    limit: 3000/min
  - name: per-user
    match: { user: "*" }
    key: user
    limit: 60/min
