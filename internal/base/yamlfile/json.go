package yamlfile

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// parseJSON is false for text that is not JSON. A YAML parser reads most JSON, but
// refuses surrogate escapes and long keys, and folds some characters as line breaks.
func parseJSON(text string) (*yaml.Node, bool) {
	if !json.Valid([]byte(text)) || !utf8.ValidString(text) {
		return nil, false
	}
	p := jsonParser{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	p.UseNumber()
	return p.value(), true
}

type jsonParser struct {
	*json.Decoder
	text string
	// line is that of offset.
	offset, line int
}

func (p *jsonParser) next() json.Token {
	token, _ := p.Token() // The text is valid.
	for ; p.offset < int(p.InputOffset()); p.offset++ {
		if c := p.text[p.offset]; c == '\n' || c == '\r' && !strings.HasPrefix(p.text[p.offset+1:], "\n") {
			p.line++
		}
	}
	return token
}

func (p *jsonParser) value() *yaml.Node {
	token := p.next()
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for p.More() {
			n.Content = append(n.Content, p.value())
		}
		p.next()
	case string:
		n.Tag, n.Style, n.Value = "!!str", yaml.DoubleQuotedStyle, token
	case nil:
		n.Value = "null"
	default:
		n.Value = fmt.Sprint(token)
	}
	return n
}
