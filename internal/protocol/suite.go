package protocol

import (
	"bytes"
	"cmp"
	"slices"
)

// PlanSuite gives the runs of a suite. Any worker can run it.
var PlanSuite = Activity[Request, SuitePlan]{"longhaul.suite.Plan"}

// SuiteRequest is what a Request says about a suite beside its size and params.
type SuiteRequest struct {
	// Name may stand for the request's Test.
	Name string `json:"name,omitempty"`
	// Only and Teams select tests. One must match both.
	Only  []string `json:"only,omitempty"`
	Teams []string `json:"teams,omitempty"`
	// Groups and Frequency select among Ray's release tests. Unstable adds those that are marked so,
	// and with Runnable those that need a GPU, a cloud or an image do not block.
	Groups    []string `json:"groups,omitempty"`
	Frequency string   `json:"frequency,omitempty"`
	Unstable  bool     `json:"unstable,omitempty"`
	Runnable  bool     `json:"runnable,omitempty"`
	// MaxParallel, unless zero, replaces the suite's.
	MaxParallel int `json:"max_parallel,omitempty"`
	// Plan is set by a starter, which can read the files of the suite's tests.
	Plan *SuitePlan `json:"plan,omitempty"`
}

// SuitePlan is a suite with its matrices multiplied out and its filters applied.
type SuitePlan struct {
	// Plan describes the suite itself, and has no steps.
	Plan        Plan          `json:"plan"`
	MaxParallel int           `json:"max_parallel"`
	Members     []SuiteMember `json:"members"`
	// Cargo holds each distinct test file once, so that a matrix does not multiply it.
	Cargo []Cargo `json:"cargo,omitempty"`
}

// SuiteMember is one run of a suite.
type SuiteMember struct {
	Name       string `json:"name"`
	Test       string `json:"test"`
	TestDigest string `json:"test_digest,omitempty"`
	Team       string `json:"team,omitempty"`
	Unstable   bool   `json:"unstable,omitempty"`
	// Unrunnable says why it is only listed.
	Unrunnable string `json:"unrunnable,omitempty"`
	// Request lacks its Source and Files. Cargo is their place in the plan's, from 1, or 0 for a built-in test.
	Request Request `json:"request"`
	Cargo   int     `json:"cargo,omitempty"`
}

// Cargo is a test file and the files that it ships.
type Cargo struct {
	Source string `json:"source"`
	Shipment
}

// Add appends a member whose request is whole, with what its files leave out.
func (p *SuitePlan) Add(m SuiteMember, leftOut []string) {
	p.Plan.LeftOut = slices.Compact(slices.Sorted(slices.Values(append(p.Plan.LeftOut, leftOut...))))
	if req := &m.Request; req.Source != "" {
		m.Cargo = 1 + slices.IndexFunc(p.Cargo, func(c Cargo) bool {
			return c.Source == req.Source && bytes.Equal(c.Files, req.Files) && cmp.Or(c.Blob, new(Blob)).Digest == cmp.Or(req.Blob, new(Blob)).Digest
		})
		if m.Cargo == 0 {
			p.Cargo = append(p.Cargo, Cargo{req.Source, req.Shipment})
			m.Cargo = len(p.Cargo)
		}
		req.Source, req.Shipment = "", Shipment{}
	}
	p.Members = append(p.Members, m)
}

// RequestOf gives a member's request whole again.
func (p SuitePlan) RequestOf(m SuiteMember) Request {
	if m.Cargo > 0 && m.Cargo <= len(p.Cargo) {
		m.Request.Source, m.Request.Shipment = p.Cargo[m.Cargo-1].Source, p.Cargo[m.Cargo-1].Shipment
	}
	return m.Request
}

// MemberID is the id of one run of a suite.
func MemberID(suiteID, name string) string { return suiteID + "." + name }
