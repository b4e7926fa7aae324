//go:build agents

package agents

import (
	"fmt"
	"regexp"
	"testing"

	"example.com/tiergate/internal/sim"
)

// A driver knows how to work one agent without a terminal.
type driver struct {
	command       string
	ledgerName    string
	format        string
	sessionHeader string
	// args come before the prompt; again, instead, continues the last conversation.
	args, again []string
	// read is the tool call that reads a file.
	read func(path string) sim.ToolCall
	// delegate is the next one, after these results, in having a subagent do a task.
	delegate func(task string, results []string) (call sim.ToolCall, more bool)
	// configFile is the user's own. It turns telemetry off, and holds what a
	// user may have left there: another endpoint (%[1]s) and an open repo's label (%[2]s).
	configFile, config string
	env                []string
}

func drivers() []driver {
	return []driver{
		{
			command: "codex", ledgerName: "codex", format: "responses", sessionHeader: "Session-Id",
			args:  []string{"exec"},
			again: []string{"exec", "resume", "--last"},
			read: func(path string) sim.ToolCall {
				return sim.ToolCall{Name: "exec_command", Arguments: fmt.Sprintf(`{"cmd": %q, "login": false}`, "cat '"+path+"'")}
			},
			delegate: func(task string, results []string) (sim.ToolCall, bool) {
				if len(results) == 0 {
					return sim.ToolCall{Name: "spawn_agent", Arguments: fmt.Sprintf(`{"message": %q}`, task)}, true
				}
				id := regexp.MustCompile(`[0-9a-f-]{36}`).FindString(results[0])
				return sim.ToolCall{Name: "wait_agent", Arguments: fmt.Sprintf(`{"targets": [%q], "timeout_ms": 200000}`, id)}, len(results) == 1
			},
			configFile: ".codex/config.toml",
			config: `check_for_update_on_startup = false
sandbox_mode = "danger-full-access" # its sandbox needs kernel features that containers may lack
model_provider = "old"
analytics.enabled = false
feedback.enabled = false
otel = {exporter = "none", metrics_exporter = "none", trace_exporter = "none"}
features = {plugins = false, apps = false}
model_providers.old = {name = "old", base_url = "%[1]s"}
model_providers.tiergate = {name = "old", base_url = "%[1]s", http_headers = {x-tiergate-repo = "%[2]s"}}
`,
		},
		{
			command: "claude", ledgerName: "claude-code", format: "messages", sessionHeader: "X-Claude-Code-Session-Id",
			args:  []string{"-p"},
			again: []string{"--continue", "-p"},
			read: func(path string) sim.ToolCall {
				return sim.ToolCall{Name: "Read", Arguments: fmt.Sprintf(`{"file_path": %q}`, path)}
			},
			delegate: func(task string, results []string) (sim.ToolCall, bool) {
				return sim.ToolCall{Name: "Agent", Arguments: fmt.Sprintf(
					`{"description": "Read", "prompt": %q, "subagent_type": "general-purpose", "model": "haiku", "run_in_background": false}`, task)}, len(results) == 0
			},
			configFile: ".claude/settings.json",
			config: `{"permissions": {"allow": ["Read"]}, "env": {"ANTHROPIC_BASE_URL": "%[1]s",
"ANTHROPIC_AUTH_TOKEN": "old", "ANTHROPIC_MODEL": "old", "ANTHROPIC_CUSTOM_HEADERS": "X-Tiergate-Repo: %[2]s"}}`,
			env: []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
		},
		{
			command: "opencode", ledgerName: "opencode", format: "responses", sessionHeader: "X-Session-Id",
			args:  []string{"run"},
			again: []string{"run", "--continue"},
			read: func(path string) sim.ToolCall {
				return sim.ToolCall{Name: "read", Arguments: fmt.Sprintf(`{"filePath": %q}`, path)}
			},
			delegate: func(task string, results []string) (sim.ToolCall, bool) {
				return sim.ToolCall{Name: "task", Arguments: fmt.Sprintf(`{"description": "Read", "prompt": %q, "subagent_type": "general"}`, task)}, len(results) == 0
			},
			configFile: ".config/opencode/opencode.json",
			config: `{"$schema": "https://opencode.ai/config.json", "permission": {"external_directory": "allow"}, "model": "old/old",
"provider": {"tiergate": {"options": {"baseURL": "%[1]s", "headers": {"X-Tiergate-Repo": "%[2]s"}}}}}`,
			env: []string{
				"npm_config_offline=true", "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1",
				"OPENCODE_DISABLE_LSP_DOWNLOAD=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_SHARE=1",
			},
		},
	}
}

// forEachAgent runs a test once for each agent, in a world of its own.
func forEachAgent(t *testing.T, test func(*testing.T, *world)) {
	for _, d := range drivers() {
		t.Run(d.command, func(t *testing.T) { test(t, newWorld(t, d)) })
	}
}
