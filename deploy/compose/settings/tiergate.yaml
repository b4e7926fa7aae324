# After a change: docker compose kill --signal HUP gateway
log_format: json
shutdown_timeout: 10m

policy:
  repos:
    # Every repository is proprietary until a rule opens it:
    # - {match: github.com/acme/oss-*, class: open}

budgets:
  # - {id: each-user, per: user, usd: 40, period: day}

# A reload insists on this last line, and so never takes half a file.
...
