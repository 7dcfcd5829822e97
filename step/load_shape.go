package step

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// Stage is a part of a load, at one level or on the way to it. All stages give the same one of
// `rate`, `users` and `connections`. A request counts in the stage in which it ends.
type Stage struct {
	// Name is how gates read its figures: `STEP.stages.NAME.METRIC`. Default: `stage1`, `stage2` and so on.
	Name string `json:"name"`
	// Duration is its length, in whole seconds.
	Duration Duration `json:"duration"`
	// Rate is the requests a second, which may be 0.
	Rate *float64 `json:"rate,omitempty"`
	// Users is the number of users.
	Users *int `json:"users,omitempty"`
	// Connections is the number of connections.
	Connections *int `json:"connections,omitempty"`
	// Ramp goes there evenly over the whole stage, from the level of the one before, or from 0.
	Ramp bool `json:"ramp,omitempty"`
}

// Level is the stage's rate, users or connections.
func (s Stage) Level() float64 {
	return *cmp.Or(s.Rate, new(float64(*cmp.Or(s.Users, s.Connections, new(0)))))
}

func (s Stage) fields() (given []string) {
	for field, set := range map[string]bool{"rate": s.Rate != nil, "users": s.Users != nil, "connections": s.Connections != nil} {
		if set {
			given = append(given, field)
		}
	}
	return given
}

// SLO is what one request may take, if it is to count in `goodput`.
type SLO struct {
	// TTFT is the time to the first token.
	TTFT Duration `json:"ttft,omitempty"`
	// TPOT is the time for each further token.
	TPOT Duration `json:"tpot,omitempty"`
	// Latency is the time for the whole reply.
	Latency Duration `json:"latency,omitempty"`
}

// The kinds of stream.
const (
	StreamSSE    = "sse"
	StreamOpenAI = "openai"
	StreamLines  = "lines"
)

// Poisson is the value of a load's `arrivals` that makes them random.
const Poisson = "poisson"

// DefaultPool caps the connections of an open loop.
const DefaultPool = 10_000

const mostStages = 50

var stageName = regexp.MustCompile(`^[A-Za-z_]\w{0,39}$`)

// outlineStages sets the load's duration to their sum, and its level to their highest.
func (c *Load) outlineStages(o *Outline) {
	if len(c.Stages) == 0 {
		return
	}
	o.Require(len(c.Stages) <= mostStages, "stages", "can be at most %d", mostStages)
	kind, peak, names := strings.Join(c.Stages[0].fields(), ""), 0.0, map[string]bool{}
	c.Duration = 0
	for i := range c.Stages {
		s := &c.Stages[i]
		s.Name = cmp.Or(s.Name, fmt.Sprint("stage", i+1))
		o.Require(stageName.MatchString(s.Name) && !names[s.Name], "stages", "%q cannot name a stage: give each its own name, of letters, digits and underscores", s.Name)
		o.Require(slices.Equal(s.fields(), []string{kind}), "stages", "%s needs one of rate, users and connections, and the same one as the others", s.Name)
		o.Require(s.Duration > 0 && s.Duration != Forever && s.Duration.Std()%time.Second == 0, "stages", "%s needs a duration in whole seconds", s.Name)
		o.Require(s.Level() >= 0 && s.Level() <= 1e6 && (kind == "rate" || s.Level() <= 100_000), "stages", "the %s of %s is out of range", kind, s.Name)
		names[s.Name], peak, c.Duration = true, max(peak, s.Level()), c.Duration+min(s.Duration, Duration(longest))
	}
	o.Require(peak > 0, "stages", "would send nothing")
	o.Require(c.Duration.Std() <= longest, "stages", "add up to more than a year")
	for _, field := range []string{"duration", "until", "rate", "users", kind} {
		o.Require(!o.Given[field], field, "the stages decide this")
	}
	o.Require(c.Continuous == nil || *c.Continuous, "continuous", "stages cannot be joined from segments")
	switch kind {
	case "rate":
		c.Rate = peak
	case "users":
		c.Users = int(peak)
	default:
		c.Connections = int(peak)
	}
}

func (c *Load) outlineStream(o *Outline) {
	o.Require(slices.Contains([]string{"", StreamSSE, StreamOpenAI, StreamLines}, c.Stream), "stream", "is sse, openai or lines")
	within(o, "disconnect", c.Disconnect, 0, 0.99)
	o.Require(c.Disconnect == 0 || c.Stream != "", "disconnect", "needs stream")
	o.Require(c.SLO.TTFT+c.SLO.TPOT == 0 || c.Stream != "", "slo", "ttft and tpot need stream")
	o.Require(slices.Contains([]string{"", "even", Poisson}, c.Arrivals), "arrivals", "is even or poisson")
	o.Require(c.Arrivals != Poisson || c.Rate > 0, "arrivals", "needs a rate")
	o.Require(c.Seed == 0 || c.Arrivals == Poisson, "seed", "applies to arrivals: poisson")
}

// outlineBodies lets the file travel as a request_body_file does.
func (c *Load) outlineBodies(o *Outline) {
	if c.RequestBodies == "" {
		return
	}
	o.Require(c.RequestBody == "" && !o.Given["request_body_file"], "request_bodies", "cannot stand beside another body")
	c.RequestBodyFile, c.Method = c.RequestBodies, cmp.Or(c.Method, "POST")
	if o.ReadFile == nil {
		return
	}
	// One that is missing is reported where files are shipped.
	if content, err := o.ReadFile(c.RequestBodies); !errors.Is(err, fs.ErrNotExist) {
		_, invalid := SplitBodies(content)
		o.Require(invalid == nil || err != nil, "request_bodies", "%s:%v", c.RequestBodies, invalid)
	}
}

// SplitBodies reads a file of `request_bodies`. Its error begins with the number of a line.
func SplitBodies(file []byte) (bodies []json.RawMessage, _ error) {
	content, number := []byte(text.WithLF(file)), 0
	for line := range bytes.Lines(content) {
		// Files that were joined have a byte order mark each.
		if number, line = number+1, bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
			continue
		}
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("%d: it is not UTF-8: save the file as that", number)
		} else if err := json.Unmarshal(line, new(json.RawMessage)); err != nil {
			return nil, fmt.Errorf("%d: each line must be one whole JSON body: %w", number, err)
		}
		bodies = append(bodies, line)
	}
	if len(bodies) == 0 {
		return nil, errors.New("1: the file has no body")
	}
	return bodies, nil
}
