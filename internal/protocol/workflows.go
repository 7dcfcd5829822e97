// Package protocol holds the names and types that cross Temporal. Workflows and the
// starter call by these names, so they link none of the code that does the work.
//
// Everything here is stored in histories: add fields, never rename or remove one.
package protocol

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Names of workflows and of the default task queue.
const (
	TestWorkflow       = "longhaul.Test"
	SuiteWorkflow      = "longhaul.Suite"
	BisectWorkflow     = "longhaul.Bisect"
	SweepWorkflow      = "longhaul.Sweep"
	StepWorkflowPrefix = "longhaul.step."
	DefaultTaskQueue   = "longhaul"
)

// WorkflowOf names the workflow that makes a kind of record. Each takes a Request.
func WorkflowOf(kind result.Kind) string {
	return map[result.Kind]string{"": TestWorkflow, result.KindSuite: SuiteWorkflow, result.KindBisect: BisectWorkflow}[kind]
}

// KindPrefix is what stands before the name of a suite, or of the test of a bisect.
func KindPrefix(kind result.Kind) string {
	return map[result.Kind]string{result.KindSuite: "suite ", result.KindBisect: "bisect of "}[kind]
}

// Signals.
const (
	// FinishSignal carries `true`, or to a step a Finish: a signal with no payload has no signature.
	FinishSignal = "longhaul.finish"
	// ReportSignal carries a StepReport from a step to its run.
	ReportSignal = "longhaul.report"
)

// The search attributes, all of the type Keyword. A run sets those that its server has.
const (
	TestAttribute    = "LonghaulTest"
	StatusAttribute  = "LonghaulStatus"
	ReleaseAttribute = "LonghaulRelease"
	TeamAttribute    = "LonghaulTeam"
)

// Attributes lists them.
var Attributes = []string{TestAttribute, StatusAttribute, ReleaseAttribute, TeamAttribute}

// RunWorkflows are those that keep a record.
var RunWorkflows = []string{TestWorkflow, SuiteWorkflow, BisectWorkflow}

// Request is the input of TestWorkflow.
type Request struct {
	// Test is the name of a built-in test or, with Source, of a file.
	Test string `json:"test"`
	// Source is the text of a test file.
	Source string `json:"source,omitempty"`
	Shipment
	// Origin is where the test file lay.
	Origin Origin `json:"origin,omitzero"`
	Size   string `json:"size,omitempty"`
	// Params are JSON values. A string is read as `--set` reads it.
	Params  map[string]json.RawMessage `json:"params,omitempty"`
	Labels  map[string]string          `json:"labels,omitempty"`
	Results string                     `json:"results,omitempty" policy:"store"`
	// Cluster replaces the test's.
	Cluster *ClusterFile `json:"cluster,omitempty"`
	// RayImage is the starter's $RAY_IMAGE.
	RayImage string `json:"ray_image,omitempty"`

	// Keep is how long the cluster of a run that did not pass is left.
	Keep step.Duration `json:"keep,omitempty"`
	// Retry makes this the next attempt of the run that has the workflow's id.
	Retry   *Retry         `json:"retry,omitempty"`
	Webhook *Webhook       `json:"webhook,omitempty"`
	Suite   *SuiteRequest  `json:"suite,omitempty"`
	Bisect  *BisectRequest `json:"bisect,omitempty"`

	// Session keeps the run open for steps that its parent workflow sends.
	Session *Session `json:"session,omitempty"`
	// Finishing is how a suite that has been finished starts a run.
	Finishing bool `json:"finishing,omitempty"`

	// Invalid says what is wrong with an input that was typed by hand. UnmarshalJSON sets it.
	Invalid string `json:"invalid,omitempty"`
}

// ClusterFile is the text of a `cluster`, and the name of the file that it is from.
type ClusterFile struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	// Dir is where its paths start, relative to the test file.
	Dir string `json:"dir,omitempty"`
}

// Origin is a folder on a machine.
type Origin struct {
	Host string `json:"host"`
	Dir  string `json:"dir"`
}

// StepInput is the input of a step's workflow.
type StepInput struct {
	ID     string          `json:"id"`
	Env    step.Env        `json:"env"`
	Config json.RawMessage `json:"config"`
	// Timeout counts from StartedAt. Zero means none.
	Timeout   step.Duration `json:"timeout,omitempty"`
	StartedAt time.Time     `json:"started_at"`
	Finishing bool          `json:"finishing,omitempty"`
	// FinishAt is when the sibling that the step runs until has ended.
	FinishAt time.Time `json:"finish_at,omitzero"`
	// State is set by continue-as-new.
	State json.RawMessage `json:"state,omitempty"`
}

// StepReport is the payload of ReportSignal.
type StepReport struct {
	ID     string      `json:"id"`
	Output step.Output `json:"output"`
}

// StepWorkflowID names the child workflow of a step.
func StepWorkflowID(runID string, attempt int, stepID string) string {
	return runID + "/attempt-" + strconv.Itoa(attempt) + "/" + stepID
}

// Live is an activity's heartbeat. Reading it needs no worker and adds nothing
// to a history, so it carries the figures that change by the second.
type Live struct {
	Message string    `json:"message,omitempty"`
	Load    *LiveLoad `json:"load,omitempty"`
}

// LiveLoad is the state of a load: totals so far, and rates of the last seconds.
type LiveLoad struct {
	ElapsedS float64 `json:"elapsed_s"`
	// PlannedS is zero for an open-ended load.
	PlannedS float64 `json:"planned_s,omitempty"`
	Requests int64   `json:"requests"`
	Failures int64   `json:"failures"`
	Rate     float64 `json:"rate"`
	P99MS    float64 `json:"p99_ms,omitempty"`
	// Probe says that Rate and P99MS are a probe's, because the tool reports only
	// at the end of a slice.
	Probe bool `json:"probe,omitempty"`
}

// Finish is the payload of a step's FinishSignal: `true`, or the time at which the step should have ended.
type Finish struct {
	Asked bool
	At    time.Time
}

// MarshalJSON implements json.Marshaler.
func (f Finish) MarshalJSON() ([]byte, error) {
	if f.At.IsZero() {
		return json.Marshal(f.Asked)
	}
	return json.Marshal(f.At)
}

// UnmarshalJSON implements json.Unmarshaler.
func (f *Finish) UnmarshalJSON(encoded []byte) error {
	if json.Unmarshal(encoded, &f.Asked) == nil {
		return nil
	}
	err := json.Unmarshal(encoded, &f.At)
	f.Asked = err == nil
	return err
}

// UnmarshalJSON never fails: people type this input into the Temporal UI, so what is
// wrong with it goes into Invalid, and becomes the run's reason. An unknown field is
// wrong too, or a misspelt "size" would start a day-long test.
func (r *Request) UnmarshalJSON(encoded []byte) error {
	type plain Request
	if err := decodeStrictly(encoded, (*plain)(r)); err != nil {
		r.Invalid = err.Error()
	}
	return nil
}

// UnmarshalJSON takes a name by itself as the short form.
func (s *SuiteRequest) UnmarshalJSON(encoded []byte) error {
	type plain SuiteRequest
	if json.Unmarshal(encoded, &s.Name) == nil {
		return nil
	}
	if err := decodeStrictly(encoded, (*plain)(s)); err != nil {
		return fmt.Errorf("suite: %w", err)
	}
	return nil
}

func decodeStrictly[T any](encoded []byte, into *T) error {
	var given map[string]json.RawMessage
	if json.Unmarshal(encoded, &given) != nil {
		return errors.New("it must be a JSON object")
	}
	err := json.Unmarshal(encoded, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s needs %s, and has a JSON %s", wrong.Field, describe(wrong.Type), wrong.Value)
	} else if err != nil {
		return err
	}
	var known []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			known = append(known, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		// Some SDKs write "Test", which JSON's decoder takes.
		if !slices.Contains(known, strings.ToLower(name)) {
			return fmt.Errorf("unknown field %s: %s", name, suggest.Hint(name, known))
		}
	}
	return nil
}

func describe(t reflect.Type) string {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return "text"
	}
	switch t.Kind() {
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a number"
	}
}
