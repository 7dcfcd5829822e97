package spec

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxManifest keeps the plan, which holds the manifest, far below Temporal's payload limit.
const maxManifest = 256 << 10

var octal = regexp.MustCompile(`^0[0-7]+$`)

// readManifest gives the objects in the user's manifest, with ${{ }} filled in,
// or nil after an error. Kubernetes checks their fields.
func (r *resolver) readManifest(name string, text []byte) []map[string]any {
	defer func(outer string) { r.reading = outer }(r.reading)
	r.reading = name
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text)
	if err != nil || len(text) > maxManifest {
		r.errorf(&node{}, "a manifest is text of at most %d KiB", maxManifest>>10)
		return nil
	}
	before := len(r.problems)
	var objects []map[string]any
	var ray *node
	for documents := r.parseAll(string(text)); len(documents) > 0; documents = documents[1:] {
		document := documents[0]
		switch kind := textOf(document, "kind"); {
		case kind == "List" && document.get("items") != nil:
			documents = append(documents, document.get("items").items...)
			continue
		case kind == "" || textOf(document, "apiVersion") == "" || textOf(document, "metadata", "name") == "":
			r.errorf(document, "a Kubernetes object needs apiVersion, kind and metadata.name")
			continue
		case kind == "Secret":
			r.errorf(document, "a Secret here would be stored with the run: create it beforehand, and name it")
		case (kind == "RayService" || kind == "RayCluster") && ray != nil:
			r.errorf(document, "a manifest holds one RayService or RayCluster, and there is one on line %d", ray.line)
		case kind == "RayService" || kind == "RayCluster":
			ray = document
			r.checkRayObject(document, kind)
		}
		object, _ := r.filledValue(document, "the manifest").(map[string]any)
		objects = append(objects, object)
	}
	if len(r.problems) == before && ray == nil {
		r.errorf(&node{}, "the manifest has no RayService or RayCluster")
	}
	if len(r.problems) > before {
		return nil
	}
	return objects
}

// checkRayObject checks the parts that longhaul adds its labels and files to.
func (r *resolver) checkRayObject(object *node, kind string) {
	if version := textOf(object, "apiVersion"); version != "ray.io/v1" {
		r.errorf(object.keyOr("apiVersion", object), "the %s has the apiVersion %s: use ray.io/v1", kind, version)
	}
	where := []string{"spec"}
	if kind == "RayService" {
		where = append(where, "rayClusterConfig")
	}
	cluster := descend(object, where...)
	if cluster.get("headGroupSpec") == nil {
		r.errorf(object, "the %s has no %s.headGroupSpec", kind, strings.Join(where, "."))
		return
	}
	for _, group := range append([]*node{cluster.get("headGroupSpec")}, descend(cluster, "workerGroupSpecs").items...) {
		if containers := descend(group, "template", "spec", "containers"); containers.kind != list || len(containers.items) == 0 || containers.items[0].kind != mapping {
			r.errorf(group, "this group has no list template.spec.containers")
		}
	}
}

// filledValue gives a value of any shape, with ${{ }} filled in throughout. As for
// kubectl, a file mode such as 0755 is a number.
func (r *resolver) filledValue(n *node, field string) any {
	if n = r.fill(n, field, reflect.TypeFor[string]()); n == nil {
		return nil
	}
	switch n.kind {
	case list:
		values := make([]any, len(n.items))
		for i, item := range n.items {
			values[i] = r.filledValue(item, field)
		}
		return values
	case mapping:
		values := map[string]any{}
		for i, key := range n.keys {
			values[key.text] = r.filledValue(n.items[i], field)
			if mode := n.items[i].text; (key.text == "mode" || key.text == "defaultMode") && octal.MatchString(mode) {
				values[key.text], _ = strconv.ParseInt(mode, 8, 64)
			}
		}
		return values
	default:
		return n.typed
	}
}

// descend gives an empty node if the path leads nowhere.
func descend(n *node, path ...string) *node {
	for _, key := range path {
		if n = n.get(key); n == nil {
			return &node{}
		}
	}
	return n
}

func textOf(n *node, path ...string) string { return descend(n, path...).text }
