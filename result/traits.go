package result

import "cmp"

// Traits say what the steps of a kind do. Retries, gates, reports and the worker's policy go by
// them, and never by a kind's name. A kind with none is taken to do anything to the service.
type Traits struct {
	// Stresses says that the step works the service for as long as it runs. A retry that repeats
	// it also repeats the steps that observe the service after it.
	Stresses bool `json:"stresses,omitempty"`
	// InjectsFaults says that it breaks things on purpose. A retry treats that as stress.
	InjectsFaults bool `json:"injects_faults,omitempty"`
	// NamesVictims says that it tells the monitor what each fault hits, which only built-in kinds can.
	// While any other kind injects faults, the monitor holds no death against the cluster.
	NamesVictims bool `json:"names_victims,omitempty"`
	// Observes says that it only looks at the service. If a gate fails on its figures, a retry goes
	// back to the stress before it.
	Observes bool `json:"observes,omitempty"`
	// Waits says that it only lets time pass.
	Waits bool `json:"waits,omitempty"`
	// RunsCode says that it runs a test's own code on the worker's machine. A worker that refuses
	// code refuses the kind.
	RunsCode bool `json:"runs_code,omitempty"`
	// Series says that it records its requests by the second. The report plots them. Faults beside
	// it wait for the first, and are charged with those that fail.
	Series bool `json:"series,omitempty"`
	// NamesMetrics says that a script names its metrics, and may give none. They keep those names
	// in the file for Ray's release tooling.
	NamesMetrics bool `json:"names_metrics,omitempty"`
	// PartialResults says that the perf metrics which it has given stand even if it then fails.
	PartialResults bool `json:"partial_results,omitempty"`
}

// traitsByName stands in for the traits that the first release did not store.
var traitsByName = map[string]Traits{
	"load":      {Stresses: true, Series: true},
	"kill_pods": {InjectsFaults: true, NamesVictims: true},
	"check":     {Observes: true},
	"sleep":     {Waits: true},
	"command":   {RunsCode: true, NamesMetrics: true},
	"job":       {NamesMetrics: true},
	"actors":    {NamesMetrics: true, PartialResults: true},
}

// Traits gives those of the step's kind, whichever release stored it.
func (s Step) Traits() Traits { return cmp.Or(s.DeclaredTraits, traitsByName[s.Kind]) }
