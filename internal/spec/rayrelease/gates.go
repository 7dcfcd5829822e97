package rayrelease

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// silences has the seconds for which a test may go without an update.
var silences = map[string]int{
	"long_running_actor_deaths": 300, "long_running_many_actor_tasks": 300, "long_running_many_drivers": 300,
	"long_running_many_tasks": 300, "long_running_many_tasks_serialized_ids": 300, "long_running_node_failures": 300,
	"long_running_apex": 480, "long_running_impala": 480, "long_running_many_ppo": 480, "long_running_serve": 480,
	"tune_scalability_long_running_large_checkpoints": 360,
}

// targets has the trials that a test must finish, and the seconds that it may take.
var targets = map[string]struct{ trials, seconds int }{
	"tune_scalability_bookkeeping_overhead":          {10_000, 800},
	"tune_scalability_durable_trainable":             {16, 650},
	"tune_scalability_network_overhead":              {100, 900},
	"tune_scalability_network_overhead smoke":        {20, 400},
	"tune_scalability_result_throughput_cluster":     {1000, 130},
	"tune_scalability_result_throughput_single_node": {96, 120},
	"tune_scalability_xgboost_sweep":                 {31, 3600},
	"xgboost_tune_small":                             {4, 90},
	"xgboost_tune_4x32":                              {4, 120},
	"xgboost_tune_32x4":                              {32, 600},
	"xgboost_train_small":                            {0, 45},
	"xgboost_train_moderate":                         {0, 60},
	"xgboost_train_gpu":                              {0, 40},
}

// alertGates match a name without its suffix. Ray's own code compares the whole name, so its thresholds never apply.
func (t Test) alertGates() (gates []string) {
	if t.Alert == "" || t.Alert == "default" {
		return nil
	}
	name, _, _ := strings.Cut(t.Name, ".")
	if seconds, known := silences[name]; known {
		return []string{fmt.Sprint("script.last_update_diff <= ", seconds)}
	} else if t.Alert == "long_running_tests" {
		// It must have reported at all. Some report as they go, and some only at their end.
		return []string{"(script.last_update ?? 0) > 0 || (script.time_taken ?? 0) > 0"}
	}
	target := targets[name]
	if smoke, known := targets[name+" smoke"]; known && t.IsSmoke {
		target = smoke
	}
	if target.trials > 0 {
		gates = append(gates, fmt.Sprint("script.trial_states.TERMINATED >= ", target.trials))
	}
	if target.seconds > 0 {
		gates = append(gates, fmt.Sprint("script.time_taken <= ", target.seconds))
	}
	return gates
}

var killsOnPurpose = regexp.MustCompile(`(?i)chaos|kill\w*(node|raylet|instance)|(node|raylet)\w*kill`)

// monitorGates add to the monitor's default gates, which allow no dead node and no kill for memory, or relax them.
// Configured says that the test's variables reach Ray itself.
func (t Test) monitorGates(configured bool) (gates []string) {
	variables := t.variables()
	is := func(value string, checks ...string) bool {
		return slices.ContainsFunc(checks, func(check string) bool { return variables["RAYTEST_FAIL_ON_"+check] == value })
	}
	chaos := killsOnPurpose.MatchString(t.Run.Prepare)
	killsNodes := chaos && !strings.Contains(t.Run.Prepare, "KillWorker")
	if killsNodes || is("0", "DEAD_NODES") {
		gates = append(gates, "cluster.dead_nodes >= 0", "cluster.crashes >= 0")
	}
	if killsNodes {
		gates = append(gates, "cluster.healthy_at_end in [true, false]") // Its killer never stops.
	}
	// A test that moves Ray's threshold means to cross it.
	if provokes := configured && variables["RAY_memory_usage_threshold"] != ""; !is("1", "RAY_OOM_KILL", "WORKER_OOM") && (provokes || is("0", "RAY_OOM_KILL", "WORKER_OOM")) {
		gates = append(gates, "cluster.oom_kills >= 0")
	}
	if is("1", "UNEXPECTED_WORKER_FAILURE", "WORKER_OOM") && !chaos {
		gates = append(gates, "cluster.worker_crashes.max == 0")
	}
	if is("1", "SPILLING") {
		gates = append(gates, "cluster.spilled_mb.max == 0")
	}
	if most, err := strconv.ParseFloat(variables["RAYTEST_MAX_OBJ_STORE_UTIL_PERCENT"], 64); err == nil && most >= 0 {
		gates = append(gates, fmt.Sprint("cluster.object_store_percent.max <= ", most))
	}
	return gates
}
