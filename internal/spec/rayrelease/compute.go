package rayrelease

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

// node is a head or a group of workers, with the fields that both of longhaul's own kinds of cluster take.
type node struct {
	Name          string             `yaml:"name,omitempty"`
	Workers       *int               `yaml:"workers,omitempty"`
	MaxWorkers    *int               `yaml:"max_workers,omitempty"`
	CPUs          int                `yaml:"cpus"`
	ObjectStoreMB int                `yaml:"object_store_mb,omitempty"`
	Resources     map[string]float64 `yaml:"resources,omitempty"`
	Labels        map[string]string  `yaml:"labels,omitempty"`
	Requests      map[string]string  `yaml:"requests,omitempty"`
	Limits        map[string]string  `yaml:"limits,omitempty"`
}

// computeNode has the fields of both forms of compute file.
type computeNode struct {
	Name       string
	Type       string `yaml:"instance_type"`
	MinWorkers int    `yaml:"min_workers"`
	MinNodes   int    `yaml:"min_nodes"`
	MaxWorkers *int   `yaml:"max_workers"`
	MaxNodes   *int   `yaml:"max_nodes"`
	Labels     map[string]string
	Resources  struct {
		Custom           map[string]float64 `yaml:"custom_resources"`
		Requests, Limits map[string]string
		Others           map[string]*float64 `yaml:",inline"`
	}
}

var (
	variable    = regexp.MustCompile(`\{\{\s*env\[["'](\w+)["']\]\s*\}\}`)
	otherJinja  = regexp.MustCompile(`(?m)^[^#\n]*\{[{%]`)
	notInAGroup = regexp.MustCompile(`[^a-z0-9]+`)
)

// readCompute gives the head, and then the groups.
func readCompute(name, source string) (nodes []node, _ error) {
	source = variable.ReplaceAllStringFunc(source, func(match string) string { return os.Getenv(variable.FindStringSubmatch(match)[1]) })
	if at := otherJinja.FindStringIndex(source); at != nil {
		return nil, fmt.Errorf(`%s:%d: of Jinja, only {{env["NAME"]}} is understood`, name, 1+strings.Count(source[:at[0]], "\n"))
	}
	var file struct {
		Head       *computeNode  `yaml:"head_node"`
		OldHead    *computeNode  `yaml:"head_node_type"`
		Groups     []computeNode `yaml:"worker_nodes"`
		OldGroups  []computeNode `yaml:"worker_node_types"`
		MaxWorkers *int          `yaml:"max_workers"`
	}
	if err := yaml.Unmarshal([]byte(source), &file); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	groups := slices.Concat(file.OldGroups, file.Groups)
	head := cmp.Or(file.Head, file.OldHead, &computeNode{Type: "m5.2xlarge"}) // Anyscale's default.
	for i, given := range append([]computeNode{*head}, groups...) {
		n, err := given.shape()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if i > 0 {
			least := max(given.MinWorkers, given.MinNodes)
			most := *cmp.Or(given.MaxWorkers, given.MaxNodes, new(10)) // Anyscale's default.
			n.Name = strings.Trim(notInAGroup.ReplaceAllString(strings.ToLower(given.Name), "-"), "-")
			n.Workers, n.MaxWorkers = &least, new(max(least, min(most, *cmp.Or(file.MaxWorkers, &most))))
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (c computeNode) shape() (node, error) {
	n := node{Labels: c.Labels, Resources: map[string]float64{}, Requests: c.Resources.Requests, Limits: c.Resources.Limits}
	cpus, known := cpusOf(c.Type)
	if asked, err := resource.ParseQuantity(cmp.Or(n.Limits["cpu"], n.Requests["cpu"])); err == nil {
		cpus, known = int(asked.Value()), true
	}
	for name, amount := range c.Resources.Custom {
		n.Resources[name] = amount
	}
	needsGPU := gpuType.MatchString(c.Type) || n.Limits["nvidia.com/gpu"] != ""
	for name, amount := range c.Resources.Others {
		switch {
		case amount == nil || name == "memory":
		case strings.EqualFold(name, "cpu"):
			cpus, known = int(math.Ceil(*amount)), true
		case strings.EqualFold(name, "gpu"):
			needsGPU = needsGPU || *amount > 0
		case name == "object_store_memory":
			n.ObjectStoreMB = max(int(*amount)>>20, 75)
		default:
			n.Resources[name] = *amount
		}
	}
	if n.CPUs = cpus; needsGPU {
		return n, Needs("a GPU")
	} else if !known {
		return n, fmt.Errorf("the instance type %q does not say how many CPUs it has: give them under resources", c.Type)
	}
	return n, nil
}

var (
	gpuType = regexp.MustCompile(`^(g\d|p\d|inf\d|trn\d|a\d-|Standard_N)|nvidia`)
	awsType = regexp.MustCompile(`^[a-z][\w-]*\.(medium|large|(\d*)xlarge)$`)
	// Google's and Azure's names have the number.
	numberedType = regexp.MustCompile(`^(?:[a-z]\w*-[a-z]+-|Standard_[A-Z]+)(\d+)`)
)

func cpusOf(instanceType string) (cpus int, known bool) {
	if match := awsType.FindStringSubmatch(instanceType); match != nil {
		times, _ := strconv.Atoi(match[2]) // A plain xlarge has none.
		return cmp.Or(map[string]int{"medium": 1, "large": 2}[match[1]], 4*max(times, 1)), true
	}
	if match := numberedType.FindStringSubmatch(instanceType); match != nil {
		cpus, err := strconv.Atoi(match[1])
		return cpus, err == nil
	}
	return 0, false
}
