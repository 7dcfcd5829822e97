package manifest

import (
	"cmp"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// namingLabels are those whose values KubeRay makes of the Ray object's name, by the suffixes that it adds.
var namingLabels = map[string][]string{
	"ray.io/cluster": {""}, "ray.io/service": {""}, "ray.io/originated-from-cr-name": {""},
	"ray.io/identifier": {"-head", "-worker"}, "ray.io/serve": {"-serve"},
}

// hostName matches a whole name, with the namespace that may follow it.
var hostName = regexp.MustCompile(`([\w-]+)(\.[\w-]+)?`)

// renaming makes the references to a user's Ray object follow it to the run's name and namespace.
type renaming struct {
	from, to                   string
	fromNamespace, toNamespace string
	// services are those that KubeRay names after the object.
	services map[string]string
}

func (r Run) renaming(ray *unstructured.Unstructured, objects []*unstructured.Unstructured) renaming {
	n := renaming{ray.GetName(), r.Name, cmp.Or(ray.GetNamespace(), "default"), r.Namespace, map[string]string{}}
	for _, suffix := range []string{"-head-svc", "-serve-svc", "-headless"} {
		isOwn := func(o *unstructured.Unstructured) bool {
			return o.GetKind() == "Service" && o.GetName() == n.from+suffix
		}
		if n.from != "" && !slices.ContainsFunc(objects, isOwn) {
			n.services[n.from+suffix] = n.to + suffix
		}
	}
	return n
}

// apply changes a value that stands under a key.
func (n renaming) apply(key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for field, item := range value {
			if label, isRequirement := value["key"].(string); isRequirement && field == "values" {
				value[field] = n.apply(label, item)
			} else {
				value[field] = n.apply(field, item)
			}
		}
	case []any:
		for i, item := range value {
			value[i] = n.apply(key, item)
		}
	case string:
		for _, suffix := range namingLabels[key] {
			if n.from != "" && value == n.from+suffix {
				return n.to + suffix
			}
		}
		return hostName.ReplaceAllStringFunc(value, n.host)
	}
	return value
}

func (n renaming) host(name string) string {
	parts := hostName.FindStringSubmatch(name)
	service, renamed := n.services[parts[1]]
	switch {
	case !renamed:
		return name
	case parts[2] == "."+n.fromNamespace && n.toNamespace != "":
		return service + "." + n.toNamespace
	default:
		return service + parts[2]
	}
}
