package protocol

import (
	"bytes"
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
	// Request lacks its Source and Files. Cargo is their place in the plan's, from 1, or 0 for a built-in test.
	Request Request `json:"request"`
	Cargo   int     `json:"cargo,omitempty"`
}

// Cargo is a test file and the files that it ships.
type Cargo struct {
	Source string `json:"source"`
	Files  []byte `json:"files,omitempty"`
}

// Add appends a member whose request is whole.
func (p *SuitePlan) Add(m SuiteMember) {
	if req := &m.Request; req.Source != "" {
		m.Cargo = 1 + slices.IndexFunc(p.Cargo, func(c Cargo) bool { return c.Source == req.Source && bytes.Equal(c.Files, req.Files) })
		if m.Cargo == 0 {
			p.Cargo = append(p.Cargo, Cargo{req.Source, req.Files})
			m.Cargo = len(p.Cargo)
		}
		req.Source, req.Files = "", nil
	}
	p.Members = append(p.Members, m)
}

// RequestOf gives a member's request whole again.
func (p SuitePlan) RequestOf(m SuiteMember) Request {
	if m.Cargo > 0 && m.Cargo <= len(p.Cargo) {
		m.Request.Source, m.Request.Files = p.Cargo[m.Cargo-1].Source, p.Cargo[m.Cargo-1].Files
	}
	return m.Request
}

// MemberID is the id of one run of a suite.
func MemberID(suiteID, name string) string { return suiteID + "." + name }
