# After a change: systemctl reload tiergate
# The service's user must be able to read this file, so secrets go in tiergate.env.
listen: 127.0.0.1:8080
shutdown_timeout: 10m

policy:
  repos:
    # Every repository is proprietary until a rule opens it:
    # - {match: github.com/acme/oss-*, class: open}

budgets:
  # - {id: each-user, per: user, usd: 40, period: day}

# A reload insists on this last line, and so never takes half a file.
...
