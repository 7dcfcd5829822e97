package raylog

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/result"
)

// owner is the process that wrote a line. It is zero if that is not known.
type owner struct {
	Role result.Role `json:"role,omitempty"`
	// Deployment is that of a replica.
	Deployment string `json:"deployment,omitempty"`
}

// rolePrefixes has the beginnings of the names of Ray's log files, and of its processes. The first that matches counts.
var rolePrefixes = []struct {
	prefix string
	role   result.Role
}{
	{"gcs_server", result.GCS}, {"raylet", result.Raylet},
	{"dashboard_agent", result.Agent}, {"runtime_env_agent", result.Agent}, {"agent-", result.Agent}, {"dashboard", result.Dashboard},
	{"controller_", result.Controller}, {"ServeController", result.Controller},
	{"proxy_", result.Proxy}, {"ProxyActor", result.Proxy},
	{"worker-", result.Worker}, {"python-core-worker", result.Worker},
}

func ownerNamed(name string) owner {
	for _, r := range rolePrefixes {
		if strings.HasPrefix(name, r.prefix) {
			return owner{Role: r.role}
		}
	}
	return owner{}
}

func ownerOfFile(file string) owner {
	name := path.Base(file)
	words := strings.Split(name, "_")
	if words[0] != "replica" || len(words) < 3 {
		return ownerNamed(name)
	}
	// Of replica_APP_DEPLOYMENT_ID.log, both names may have underscores. A deployment is mostly named after its class.
	words = words[min(2, len(words)-2) : len(words)-1]
	class := slices.IndexFunc(words, func(word string) bool { return word != "" && 'A' <= word[0] && word[0] <= 'Z' })
	return owner{result.Replica, strings.Join(words[max(class, 0):], "_")}
}

// ownerOfProcess takes a process's title, such as `ServeReplica:app:Model pid=12`.
func ownerOfProcess(title string) owner {
	title, _, _ = strings.Cut(title, " ")
	if strings.HasPrefix(title, "ServeReplica:") {
		return owner{result.Replica, keep(title[strings.LastIndexByte(title, ':')+1:])}
	}
	return cmp.Or(ownerNamed(title), owner{Role: result.Worker})
}

func ownerOfLine(file string, l line) owner {
	if l.from != "" {
		return ownerOfProcess(l.from)
	}
	return ownerOfFile(file)
}

// follow takes the lines that say who wrote those after them: a worker names its actor, and the inspection of a pod each file.
func (o *owner) follow(l line) (changed bool) {
	if actor, ok := strings.CutPrefix(l.text, ":actor_name:"); ok {
		*o = ownerOfProcess(actor)
		return true
	}
	file, ok := strings.CutPrefix(l.text, "--- ")
	if ok && (file == "the pod's log" || strings.Contains(file, ".") && !strings.Contains(file, " ")) {
		*o = ownerOfFile(keep(file))
		return true
	}
	return false
}

// subject names the process in a sentence.
func (o owner) subject(file string) string {
	switch {
	case o.Deployment != "":
		return "replica of " + o.Deployment
	case o.Role == result.GCS:
		return "GCS"
	default:
		return cmp.Or(string(o.Role), file)
	}
}
