package spec

import (
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
	"github.com/longhaul-tests/longhaul/internal/spec/inline"
)

// inManifest stands for the field in an error about a manifest.
const inManifest = "the manifest"

// readManifest gives the objects in the user's manifest, with ${{ }} filled in,
// or nil after an error. Kubernetes checks their fields. The values of Secrets are withheld.
func (r *resolver) readManifest(name string, content []byte) (objects []map[string]any, hasSecrets bool) {
	defer func(outer string) { r.reading = outer }(r.reading)
	r.reading = name
	source := text.Decode(content)
	if len(source) > maxManifest {
		r.errorf(&node{}, "a manifest is text of at most %d KiB", maxManifest>>10)
		return nil, false
	}
	before := len(r.problems)
	roots, problems := yamlfile.Parse(string(source))
	withheld, misplaced := inline.Withhold(roots)
	var ray *node
	for documents := r.expandAll(roots, append(problems, misplaced...)); len(documents) > 0; documents = documents[1:] {
		document := documents[0]
		switch kind := textOf(document, "kind"); {
		case kind == "List" && document.get("items") != nil:
			documents = append(documents, document.get("items").items...)
			continue
		case kind == "" || textOf(document, "apiVersion") == "" || textOf(document, "metadata", "name") == "":
			r.errorf(document, "a Kubernetes object needs apiVersion, kind and metadata.name")
			continue
		case (kind == "RayService" || kind == "RayCluster") && ray != nil:
			r.errorf(document, "a manifest holds one RayService or RayCluster, and there is one on line %d", ray.line)
		case kind == "RayService" || kind == "RayCluster":
			ray = document
			r.checkRayObject(document, kind)
		}
		object, _ := r.filledValue(document, inManifest).(map[string]any)
		objects = append(objects, object)
	}
	if len(r.problems) == before && ray == nil {
		r.errorf(&node{}, "the manifest has no RayService or RayCluster")
	}
	if len(r.problems) > before {
		return nil, false
	}
	return objects, len(withheld) > 0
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
