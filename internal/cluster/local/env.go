package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/machine/install"
)

// sharedEnv is what every process that loads this cluster's Ray needs: the
// nodes, and a command's driver.
func sharedEnv(python install.Program, temp, tokenPath string) []string {
	env := []string{
		"PATH=" + filepath.Dir(python.Path) + string(os.PathListSeparator) + os.Getenv("PATH"),
		// Loopback is open to every user of the machine.
		"RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN_PATH=" + tokenPath, "RAY_AUTH_TOKEN=",
		// Ray notes the cluster's address here, where the user's own Ray would find it.
		"RAY_TMPDIR=" + temp,
		"RAY_USAGE_STATS_ENABLED=0",
		// Ray then takes loopback as its address, and does not look for a route to 8.8.8.8.
		"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0",
		// On a machine with TPUs, Ray would query the cloud's metadata address.
		"TPU_VISIBLE_CHIPS=",
	}
	if python.Source == "cache" {
		return append(env, "PYTHONNOUSERSITE=1")
	}
	return env
}

// foreign are the variables that would lead Ray to the user's own cluster or files.
var foreign = []string{
	"RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_DASHBOARD_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_GCS_SERVER_PORT", "RAY_JOB_ID",
}

// nodeEnv is the environment of the nodes. Later entries win, so the test's own
// variables cannot undo what keeps Ray to itself.
func nodeEnv(inherited []string, own map[string]string, shared []string, home string) []string {
	env := slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(foreign, name)
	})
	// With another HOME, Python would not find a Ray from `pip install --user`.
	if userHome := os.Getenv("HOME"); userHome != "" && os.Getenv("PYTHONUSERBASE") == "" {
		env = append(env, "PYTHONUSERBASE="+filepath.Join(userHome, ".local"))
	}
	for _, name := range []string{"no_proxy", "NO_PROXY"} {
		env = append(env, name+"="+strings.Trim(os.Getenv(name)+",127.0.0.1,localhost", ","))
	}
	for name, value := range own {
		env = append(env, name+"="+value)
	}
	return append(append(env, shared...),
		"HOME="+home,
		"AUTOSCALER_METRIC_PORT=0", "RAY_GRAFANA_HOST=DISABLED",
		// Ray's processes rename themselves, and would overwrite the marker by which longhaul finds them.
		"SPT_NOENV=1",
	)
}
