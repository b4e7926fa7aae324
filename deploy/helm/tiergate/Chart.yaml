apiVersion: v2
name: tiergate
description: One endpoint for coding agents, with per-repo tier policy and an exact ledger
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
