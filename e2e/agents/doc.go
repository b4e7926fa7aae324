// Package agents holds tests that run real coding agents through "tiergate
// run", a gateway and the simulator. They need the build tag "agents" and the
// programs that install.sh fetches; "make test-agents" sees to both.
package agents
