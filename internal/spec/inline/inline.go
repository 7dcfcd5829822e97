// Package inline keeps the values of the Secrets in a user's manifest out of all that is sent or stored.
// The starter withholds them, and a worker on the same machine reads them from the file itself.
package inline

import (
	"bytes"
	"encoding/base64"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
)

// Withheld stands in the place of a value.
const Withheld = "(withheld)"

// lastApplied repeats the whole object in one that was exported from a cluster.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

var sections = []string{"data", "stringData"}

// Values has what was withheld, under "SECRET/SECTION/KEY".
type Values map[string]string

// Withhold changes the documents of a manifest. A value with ${{ }} stays, since params are stored anyway.
func Withhold(documents []*yaml.Node) (values Values, problems []yamlfile.Problem) {
	values = Values{}
	for ; len(documents) > 0; documents = documents[1:] {
		object := documents[0]
		if kind := yamlfile.At(object, "kind").Value; kind != "Secret" {
			if kind == "List" {
				documents = append(documents[:len(documents):len(documents)], yamlfile.At(object, "items").Content...)
			}
			continue
		}
		yamlfile.At(object, "metadata", "annotations", lastApplied).SetString("")
		for _, section := range sections {
			entries := yamlfile.At(object, section)
			keys, nodes := yamlfile.Entries(entries)
			for i, value := range nodes {
				switch {
				case entries.Anchor != "" || value.Anchor != "" || value.Kind != yaml.ScalarNode:
					problems = append(problems, yamlfile.Problem{Line: keys[i].Line, Message: "a Secret's value must be plain text, with no anchor or alias"})
				case !strings.Contains(value.Value, "${{"):
					values[yamlfile.At(object, "metadata", "name").Value+"/"+section+"/"+keys[i].Value] = value.Value
					value.SetString(Withheld)
				}
			}
		}
	}
	return values, problems
}

// Split gives a manifest's text without its Secrets' values, and those. If there are any, it
// drops the comments too, which often say how a value was made.
func Split(manifest []byte) (rest []byte, values Values, err error) {
	documents, _ := yamlfile.Parse(string(text.Decode(manifest))) // The resolver reports the problems.
	if values, _ = Withhold(documents); len(values) == 0 {
		return manifest, values, nil
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, document := range documents {
		dropComments(document)
		if err := encoder.Encode(document); err != nil {
			return nil, nil, err
		}
	}
	err = encoder.Close()
	return out.Bytes(), values, err
}

func dropComments(n *yaml.Node) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", ""
	for _, child := range n.Content {
		dropComments(child)
	}
}

// Restore puts the values back into an object, and says whether it is whole.
func (v Values) Restore(object map[string]any) (whole bool) {
	metadata, _ := object["metadata"].(map[string]any)
	name, _ := metadata["name"].(string)
	whole = true
	for _, section := range sections {
		entries, _ := object[section].(map[string]any)
		for key, value := range entries {
			if object["kind"] == "Secret" && value == Withheld {
				original, known := v[name+"/"+section+"/"+key]
				entries[key], whole = original, whole && known
			}
		}
	}
	return whole
}

// Texts gives each value as it was written and as a pod sees it.
func (v Values) Texts() (texts []string) {
	for place, value := range v {
		texts = append(texts, value)
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && strings.Contains(place, "/data/") {
			texts = append(texts, string(decoded))
		}
	}
	return texts
}
