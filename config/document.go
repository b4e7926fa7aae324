package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readDocument lays a file's text over c. It reports false if the text is not
// YAML, when there is nothing further to check.
func (r *reader) readDocument(c *Config, text []byte) bool {
	root, syntax := parseDocument(text)
	if syntax != nil {
		r.failAt(syntax.line, syntax.text)
		return false
	}
	given := r.entries(root, "", c.settings())
	// Settings are read in the schema's order, so the time zone is known before any date.
	for _, s := range c.settings() {
		r.readEntry(given, s, "")
		r.override(s.key, s.value, path(s.key))
	}
	r.readOverrides(c)
	return true
}

type syntaxError struct {
	line int
	text string
}

// parseDocument returns the one YAML document in text, which is null if there is none.
func parseDocument(text []byte) (*yaml.Node, *syntaxError) {
	text, syntax := decodeText(text)
	if syntax != nil {
		return nil, syntax
	}
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case !isNull(root):
			return nil, &syntaxError{document.Line, `a second YAML document starts here; remove the "---", since the settings are one document`}
		default:
			root = document.Content[0]
		}
	}
}

func isBlank(text []byte) bool {
	root, syntax := parseDocument(text)
	return syntax == nil && isNull(root)
}

// decodeText returns UTF-8 with plain line ends, and plain spaces for the no-break
// ones of text copied from a page. It finds bad characters itself, since the YAML
// parser reports them without a line.
func decodeText(text []byte) ([]byte, *syntaxError) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, &syntaxError{1, "the file's encoding cannot be read; save it as UTF-8"}
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text)))
	for i := 0; i < len(text); {
		char, size := utf8.DecodeRune(text[i:])
		switch {
		case char == utf8.RuneError && size == 1, char == 0:
			return nil, &syntaxError{lineAt(text, i), "this line is not UTF-8 text; save the file as UTF-8"}
		case unicode.IsControl(char) && char != '\n' && char != '\t':
			return nil, &syntaxError{lineAt(text, i), "this line holds the control character " + strconv.QuoteRune(char) + "; remove it"}
		}
		i += size
	}
	return text, nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

var (
	yamlError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	tabIndent   = regexp.MustCompile(`^[ -]*\t\s*[^\s#]`)
	bareStar    = regexp.MustCompile(`^[^#"']*(?:[:,-] +|\[)\*`)
	quotedParts = regexp.MustCompile(`'.*'|".*"`)
)

// explainSyntax finds the line at fault, and names the usual causes. The parser
// often gives the line where the enclosing list or mapping starts, or none.
func explainSyntax(text []byte, err error) *syntaxError {
	parts := yamlError.FindStringSubmatch(err.Error())
	problem := parts[2]
	lines := bytes.SplitAfter(bytes.TrimRight(text, "\n"), []byte("\n"))
	number := firstFailingLine(lines, err)
	if strings.HasPrefix(problem, "did not find expected ','") || strings.Contains(problem, "end of stream") {
		problem += "; a bracket or quote on or before this line is not closed"
	}
	switch line := lines[number-1]; {
	case tabIndent.Match(line):
		problem = "this line is indented with a tab; use spaces"
	case bytes.HasPrefix(line, []byte("```")):
		problem = "this line is a Markdown code fence; remove it, and the one at the end"
	case bareStar.Match(line):
		problem = "a value that starts with * must be in quotes, unless it names an anchor"
	case strings.Contains(problem, "anchor"):
		problem = quotedParts.ReplaceAllString(problem, "name")
	case strings.Contains(problem, "expected key"), strings.Contains(problem, "expected '-'"), strings.Contains(problem, "not allowed in this context"):
		problem += "; check the indentation, and the space after each colon"
	}
	return &syntaxError{number, "not valid YAML: " + problem}
}

// firstFailingLine finds by bisection how many lines it takes to get the same error.
func firstFailingLine(lines [][]byte, want error) int {
	low, high := 1, len(lines)
	for low < high {
		middle := (low + high) / 2
		decoder := yaml.NewDecoder(bytes.NewReader(bytes.Join(lines[:middle], nil)))
		var err error
		for err == nil {
			err = decoder.Decode(new(yaml.Node))
		}
		if err.Error() == want.Error() {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}
