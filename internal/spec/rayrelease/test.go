// Package rayrelease turns one of Ray's release tests into the test file that it amounts to.
package rayrelease

import (
	"fmt"
	"strings"
)

// The values that Ray's format allows, and the params that each translated test has.
var (
	Frequencies = []string{"manual", "nightly", "nightly-3x", "weekly", "monthly"}
	Alerts      = []string{"default", "long_running_tests", "tune_tests", "xgboost_tests"}
	Params      = []string{"ray_version", "python", "packages", "pip", "timeout"}
)

// Test is an entry of release_tests.yaml, after its expansion.
type Test struct {
	Name        string `json:"name"`
	Team        string `json:"team"`
	Group       string `json:"group"`
	WorkingDir  string `json:"working_dir"`
	Frequency   string `json:"frequency"`
	Stable      *bool  `json:"stable"`
	Python      string `json:"python"`
	Cloud       string `json:"env"`
	RepeatedRun int    `json:"repeated_run"`
	Alert       string `json:"alert"`
	Run         struct {
		Type           string `json:"type"`
		Script         string `json:"script"`
		Timeout        int    `json:"timeout"`
		LongRunning    bool   `json:"long_running"`
		Prepare        string `json:"prepare"`
		PrepareTimeout int    `json:"prepare_timeout"`
		WaitForNodes   struct {
			Nodes   int `json:"num_nodes"`
			Timeout int `json:"timeout"`
		} `json:"wait_for_nodes"`
		Retries      *int   `json:"num_retries"`
		ArtifactPath string `json:"artifact_path"`
	} `json:"run"`

	// These are from its cluster.
	Compute, RayVersion string `json:"-"`
	BYOD                struct {
		Type            string   `json:"type"`
		Variables       any      `json:"runtime_env"`
		Pip             []string `json:"pip"`
		PostBuildScript string   `json:"post_build_script"`
		PythonDepset    string   `json:"python_depset"`
	} `json:"-"`
	// IsSmoke says that its smoke_test has been applied.
	IsSmoke bool `json:"-"`
}

// IsStable is true by default.
func (t Test) IsStable() bool { return t.Stable == nil || *t.Stable }

// variables takes both forms. It leaves out a bare name, whose value must not travel: a local cluster inherits it.
func (t Test) variables() map[string]string {
	variables := map[string]string{}
	switch given := t.BYOD.Variables.(type) {
	case []any:
		for _, entry := range given {
			if name, value, ok := strings.Cut(fmt.Sprint(entry), "="); ok {
				variables[name] = value
			}
		}
	case map[string]any:
		for name, value := range given {
			variables[name] = fmt.Sprint(value)
			if truth, ok := value.(bool); ok {
				variables[name] = map[bool]string{true: "True", false: "False"}[truth]
			}
		}
	}
	return variables
}

// Needs is the error of a test that is in order, and needs what its cluster cannot have.
type Needs string

func (n Needs) Error() string { return "it needs " + string(n) }

// Files are those on the starter's machine.
type Files interface {
	// Dir is the folder of the collection's file.
	Dir() string
	// Read gives the text of a small file.
	Read(path string) (string, error)
}
