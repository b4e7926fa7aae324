#!/bin/sh
# Installs the agents that the tests in this folder run, at pinned versions,
# into .cache/agents. No install script is run: each agent's native binary is
# linked straight from its platform package, so the tests need no Node.js.
set -eu

codex=0.177.3
claude=2.1.358
opencode=1.19.5

case $(uname -s) in
Linux) os=linux ;;
Darwin) os=darwin ;;
*) echo "install.sh: the agent tests run on Linux and macOS only" >&2 && exit 1 ;;
esac
case $(uname -m) in
x86_64) arch=x64 ;;
aarch64 | arm64) arch=arm64 ;;
*) echo "install.sh: the agents have no build for $(uname -m)" >&2 && exit 1 ;;
esac
platform=$os-$arch

dir=$(cd "$(dirname "$0")/../.." && pwd)/.cache/agents
wanted="codex $codex, claude $claude, opencode $opencode ($platform)"
if [ "$(cat "$dir/installed" 2>/dev/null)" = "$wanted" ]; then
	echo "already installed: $wanted"
	exit 0
fi

rm -rf "$dir"
mkdir -p "$dir/bin"
cd "$dir"
echo '{"private": true}' >package.json
npm install --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error \
	"@openai/codex@$codex-$platform" \
	"@anthropic-ai/claude-code-$platform@$claude" \
	"opencode-$platform@$opencode"

link() {
	[ -x "$2" ] || { echo "install.sh: the $1 package has no binary at $2" >&2 && exit 1; }
	ln -s "../$2" "bin/$1"
}
link codex node_modules/@openai/codex/vendor/*/bin/codex
link claude "node_modules/@anthropic-ai/claude-code-$platform/claude"
link opencode "node_modules/opencode-$platform/bin/opencode"

echo "$wanted" >installed
echo "installed: $wanted"
