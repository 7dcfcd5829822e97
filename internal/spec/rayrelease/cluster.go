package rayrelease

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// Cluster is where the tests run: a kind, and the fields that its user has given.
type Cluster struct {
	kind   protocol.ClusterKind
	fields map[string]any
}

// ReadCluster gives a local one if there is no file.
func ReadCluster(file *protocol.ClusterFile, files Files) (c Cluster, err error) {
	if file == nil {
		return Cluster{kind: protocol.KindLocal}, nil
	}
	source := file.Source
	if source == "" {
		if source, err = files.Read(file.Name); err != nil {
			return c, err
		}
	}
	var root any
	if err := yaml.Unmarshal([]byte(source), &root); err != nil {
		return c, fmt.Errorf("%s: %w", file.Name, err)
	}
	if outer, _ := root.(map[string]any); outer["cluster"] != nil {
		root = outer["cluster"]
	}
	if kind, bare := root.(string); bare {
		root = map[string]any{kind: nil}
	}
	kinds, _ := root.(map[string]any)
	for kind, fields := range kinds {
		c.kind = protocol.ClusterKind(kind)
		if c.fields, _ = fields.(map[string]any); c.kind == protocol.KindAttach && c.fields == nil {
			c.fields = map[string]any{"address": fields}
		}
	}
	if len(kinds) != 1 || !slices.Contains([]protocol.ClusterKind{protocol.KindLocal, protocol.KindAttach, protocol.KindKubeRay}, c.kind) {
		return c, fmt.Errorf("%s:1: a cluster has one kind: local, attach or kuberay", file.Name)
	}
	for _, field := range []string{"manifest", "install_operator"} {
		if written, _ := c.fields[field].(string); written != "" && !filepath.IsAbs(written) {
			if located, _ := filepath.Abs(filepath.Join(filepath.Dir(file.Name), written)); exists(located) {
				c.fields[field] = located
			}
		}
	}
	return c, nil
}

// hasOwnShape is true of a cluster that longhaul does not describe.
func (c Cluster) hasOwnShape() bool {
	return c.kind == protocol.KindAttach || c.fields["manifest"] != nil
}

var defaultPorts = regexp.MustCompile(`:8265|:8000|ray import serve|ray\.serve`)

// shaped gives the fields of one test's cluster. Code is the text of its scripts.
func (c Cluster) shaped(nodes []node, variables map[string]string, code string) (map[string]any, error) {
	fields, sharesStorage := map[string]any{}, strings.Contains(code, protocol.ClusterStorage)
	if !c.hasOwnShape() {
		fields = map[string]any{"ray_version": "${{ ray_version }}", "object_store_mb": 256}
	}
	if c.fields["manifest"] != nil {
		fields["ray_version"] = "${{ ray_version }}"
	}
	maps.Copy(fields, c.fields)
	switch {
	case c.hasOwnShape():
		return fields, nil
	case c.kind == protocol.KindLocal:
		for i := range nodes {
			nodes[i].Requests, nodes[i].Limits = nil, nil
		}
		fields["python"], fields["packages"] = cmp.Or[any](fields["python"], "${{ python }}"), "${{ packages }}"
		if own := c.fields["packages"]; own != nil {
			fields["packages"] = own
		}
		if defaultPorts.MatchString(code) {
			fields["default_ports"] = true
		}
		if sharesStorage {
			fields["cluster_storage"] = true
		}
	case sharesStorage:
		return nil, Needs(protocol.ClusterStorage + " on every node: give --cluster a manifest that mounts one")
	case slices.ContainsFunc(nodes[1:], func(n node) bool { return *n.Workers < *n.MaxWorkers }):
		fields["autoscaler"] = true
	}
	for _, field := range []string{"nodes", "max_nodes", "workers", "max_workers", "worker_groups"} {
		delete(fields, field)
	}
	if fields["head"] = nodes[0]; len(nodes) > 1 {
		fields["worker_groups"] = nodes[1:]
	} else if c.kind == protocol.KindKubeRay {
		fields["workers"] = 0
	}
	env := map[string]any{}
	for name, value := range variables {
		env[name] = value
	}
	own, _ := c.fields["env"].(map[string]any)
	if maps.Copy(env, own); len(env) > 0 {
		fields["env"] = env
	}
	return fields, nil
}
