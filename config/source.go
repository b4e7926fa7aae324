package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/sagikazarmark/locafero"
	"github.com/spf13/viper"
)

const envPrefix = "TIERGATE_"

// Names that flags and variables have besides the top-level scalars.
const (
	fileKey     = "config"
	upstreamKey = "upstream"
	webhookKey  = "alerts_webhook_url" // a secret, so it must be possible to keep it out of the file
)

// overrides are the settings given outside the file.
type overrides struct {
	byKey    map[string]override
	mistakes []mistake
}

type override struct {
	source string // the flag or variable
	text   string
}

// resolve finds the file, and layers the flags over the environment. viper goes
// no further than that: it reads YAML too loosely, and gives no line numbers.
func (s Source) resolve() (file string, o overrides, err error) {
	// Left to itself viper would also take tiergate.env, or the binary, for the file.
	v := viper.NewWithOptions(viper.WithFinder(locafero.Finder{
		Paths: searchPath(), Names: []string{"tiergate.yaml", "tiergate.yml"}, Type: locafero.FileTypeFile,
	}))
	v.SetEnvPrefix(strings.TrimSuffix(envPrefix, "_"))
	v.AutomaticEnv()

	o = overrides{byKey: map[string]override{}, mistakes: misspeltVariables(os.Environ())}
	for _, key := range overrideKeys() {
		source := variableFor(key)
		if s.Flags != nil {
			if flag := s.Flags.Lookup(strings.ReplaceAll(key, "_", "-")); flag != nil && flag.Changed {
				if err := v.BindPFlag(key, flag); err != nil {
					return "", o, err
				}
				source = "--" + flag.Name
			}
		}
		if v.IsSet(key) {
			o.byKey[key] = override{source: source, text: v.GetString(key)}
		}
	}
	if s.File != "" {
		return s.File, o, nil
	}
	if named, ok := o.byKey[fileKey]; ok {
		if named.text == "" { // an unset shell variable must not quietly drop the policy
			return "", o, fmt.Errorf("%s: the file's name is empty", named.source)
		}
		return named.text, o, nil
	}
	err = v.ReadInConfig()
	if _, none := errors.AsType[viper.ConfigFileNotFoundError](err); none || v.ConfigFileUsed() != "" {
		return v.ConfigFileUsed(), o, nil // what is wrong with the file is found, with its line, when it is read
	}
	return "", o, fmt.Errorf("cannot look for tiergate.yaml (name the file with --config): %w", err)
}

func searchPath() []string {
	dirs := []string{"."}
	if dir, err := os.UserConfigDir(); err == nil {
		dirs = append(dirs, filepath.Join(dir, "tiergate"))
	}
	return append(dirs, "/etc/tiergate")
}

func overrideKeys() []string {
	return append(keysOf(new(Config).scalars()), fileKey, upstreamKey, webhookKey)
}

func variableFor(key string) string { return envPrefix + strings.ToUpper(key) }

// misspeltVariables finds near misses only. The prefix is shared with the
// command line's own variables, and with those that Kubernetes makes for a
// service called tiergate.
func misspeltVariables(environ []string) []mistake {
	var found []mistake
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, envPrefix) || text == "" {
			continue
		}
		for _, key := range overrideKeys() {
			meant := variableFor(key)
			if d := levenshtein.ComputeDistance(name, meant); d > 0 && d <= 2 {
				found = append(found, mistake{place{source: name}, "there is no such variable; did you mean " + meant + "?"})
			}
		}
	}
	return found
}

// override reads the flag or variable for a key, if there is one, into v.
func (r *reader) override(key string, v value, at path) {
	given, ok := r.overrides.byKey[key]
	if !ok {
		return
	}
	r.places[at] = place{source: given.source}
	v.read(r, scalarNode(given.text), at)
}

// readOverrides covers the flags and variables that reach below the top level.
func (r *reader) readOverrides(c *Config) {
	r.override(webhookKey, webhookURL(&c.Alerts.WebhookURL), "alerts.webhook_url")
	if len(c.Upstreams) > 0 {
		r.override(upstreamKey, scalar(&c.Upstreams[0].BaseURL, parseUpstreamFlag, verbatim), "upstreams.0.base_url")
	}
}
