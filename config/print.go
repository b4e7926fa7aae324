package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Print returns the settings in effect, built-in ones included, as YAML with the
// secrets redacted. Once those are put back, it loads as the same settings.
func (c *Config) Print() []byte {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	// The nodes are well formed, and a buffer takes every write.
	_ = encoder.Encode(showSection(c.settings()))
	_ = encoder.Close()
	return text.Bytes()
}

// Hash returns the SHA-256 of Print, in hex. It is the same for the same
// settings however the file is laid out, and tells nothing about a secret.
func (c *Config) Hash() string {
	sum := sha256.Sum256(c.Print())
	return hex.EncodeToString(sum[:])
}

// scalarNode is text that is quoted only where YAML would read it as something else.
func scalarNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if isNull(n) || text == "<<" {
		n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
	}
	return n
}

func showSection(settings []setting) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range settings {
		if shown := s.show(); shown != nil {
			mapping.Content = append(mapping.Content, scalarNode(s.key), shown)
		}
	}
	if len(mapping.Content) == 0 {
		return nil
	}
	return mapping
}

// showList puts a list of scalars, or each flat mapping in a list, on one line.
func showList[T any](items []T, item func(*T) value) *yaml.Node {
	if len(items) == 0 {
		return nil
	}
	sequence := &yaml.Node{Kind: yaml.SequenceNode}
	for i := range items {
		shown := item(&items[i]).show()
		switch {
		case shown == nil:
			continue
		case shown.Kind == yaml.ScalarNode:
			sequence.Style = yaml.FlowStyle
		case !slices.ContainsFunc(shown.Content, func(n *yaml.Node) bool { return n.Kind != yaml.ScalarNode }):
			shown.Style = yaml.FlowStyle
		}
		sequence.Content = append(sequence.Content, shown)
	}
	return sequence
}
