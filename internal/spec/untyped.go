package spec

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
)

// filledValue gives a value that no Go type describes, such as a manifest or a
// runtime_env, with ${{ }} filled in throughout.
func (r *resolver) filledValue(n *node, field string) any {
	return r.filledAt(n, field, position{key: field[strings.LastIndexByte(field, '.')+1:], manifest: field == inManifest})
}

// position is where a value stands. The key of a list's item is listItem.
type position struct {
	grandparent, parent, key string
	manifest                 bool
}

const listItem = "[]"

func (p position) child(key string) position { return position{p.parent, p.key, key, p.manifest} }

// holdsText knows where Ray and Kubernetes take only text, so that 4 and 2.10 are that there.
func (p position) holdsText() bool {
	switch {
	case p.parent == "env_vars":
		return true
	case !p.manifest:
		return false
	case p.key == listItem:
		return p.parent == "args" || p.parent == "command"
	}
	return p.key == "rayVersion" || p.key == "value" && p.grandparent == "env" ||
		slices.Contains([]string{"labels", "annotations", "matchLabels", "nodeSelector", "rayStartParams", "data"}, p.parent)
}

var octal = regexp.MustCompile(`^0[0-7]+$`)

func (r *resolver) filledAt(n *node, field string, at position) any {
	target := reflect.TypeFor[string]()
	if at.manifest && at.key == "serveConfigV2" {
		target = reflect.TypeFor[innerYAML]()
	}
	n = r.fill(n, field, target)
	switch {
	case n.absent():
		return nil
	case n.kind == list:
		values := make([]any, len(n.items))
		for i, item := range n.items {
			values[i] = r.filledAt(item, field, at.child(listItem))
		}
		return values
	case n.kind == mapping:
		values := map[string]any{}
		for i, key := range n.keys {
			r.checkKey(key, field)
			values[key.text] = r.filledAt(n.items[i], field, at.child(key.text))
		}
		return values
	case at.holdsText():
		return n.text
	case (at.key == "mode" || at.key == "defaultMode") && octal.MatchString(n.text):
		// As for kubectl, a file mode such as 0755 is a number.
		mode, _ := strconv.ParseInt(n.text, 8, 64)
		return mode
	}
	return n.typed
}

// innerYAML is text that its reader parses as YAML, as the Serve config in a RayService.
type innerYAML string

var (
	plainInYAML  = regexp.MustCompile(`^(-?\w([\w./=+-]|[:@][\w/])*|/[\w./-]*|)$`)
	trailingZero = regexp.MustCompile(`^\d+\.\d*0$`)
)

// joinYAML writes a plain value into the text. For any other it writes a marker,
// and replaces that once the text is parsed, so that the value cannot add structure.
func joinYAML(texts, values []string, nodes []*node) (string, error) {
	var pairs []string
	structures := map[string]*node{}
	text := join(texts, func(i int) string {
		if _, isText := nodes[i].typed.(string); plainInYAML.MatchString(values[i]) && (!isText || !trailingZero.MatchString(values[i])) {
			return values[i]
		}
		marker := fmt.Sprintf("longhaul_value_%d_", i+1)
		pairs = append(pairs, marker, values[i])
		if nodes[i].kind != scalar {
			structures[marker] = nodes[i]
		}
		return marker
	})
	if len(pairs) == 0 {
		return text, nil
	}
	roots, problems := yamlfile.Parse(text)
	if len(problems) > 0 {
		return "", fmt.Errorf("on line %d of its Serve config: %s", problems[0].Line, problems[0].Message)
	} else if len(roots) != 1 {
		return "", errors.New("its Serve config must be one YAML document")
	}
	replacer := strings.NewReplacer(pairs...)
	var replace func(*yaml.Node) error
	replace = func(y *yaml.Node) (err error) {
		for _, child := range y.Content {
			err = errors.Join(err, replace(child))
		}
		if structure, whole := structures[y.Value]; whole && y.Style == 0 {
			anchor := y.Anchor
			err = y.Encode(structure.value())
			y.Anchor = anchor
		} else if filled := replacer.Replace(y.Value); filled != y.Value {
			y.Value, y.Tag, y.Style = filled, "!!str", yaml.DoubleQuotedStyle
		}
		return err
	}
	if err := replace(roots[0]); err != nil {
		return "", err
	}
	encoded, err := yaml.Marshal(roots[0])
	return string(encoded), err
}
