// Package kustomize builds kustomizations, as `kubectl kustomize` does.
package kustomize

import (
	"fmt"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Build gives the manifest of a folder, or of a folder in a git repository, for
// which it needs git. It runs no plugins.
func Build(target string) ([]byte, error) {
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), target)
	if err != nil {
		return nil, fmt.Errorf("kustomize cannot build %s: %s", target, strings.Join(strings.Fields(err.Error()), " "))
	}
	return objects.AsYaml()
}
